# The thesis's pendulum. The data is passive, so `drives` says what the motor does.
dt: 0.01
state:
  - {name: theta, periodic: true}  # Zero hangs down.
  - {name: omega, min: -9, max: 9}
action:
  - {name: torque, min: -3.5, max: 3.5, drives: {omega: 1}}  # Too weak to lift it directly.
