# The pendulum of rig.h.
dt: 0.02
state:
  - {name: theta, periodic: true}  # Zero hangs down.
  - {name: omega, min: -9, max: 9}
action:
  - {name: torque, min: -3.5, max: 3.5}
