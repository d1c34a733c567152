dt: 0.1
state:
  - {name: shoulder, periodic: true}  # Zero hangs down.
  - {name: elbow, periodic: true}  # Zero is straight.
  - {name: w1, min: -7, max: 7}
  - {name: w2, min: -14, max: 14}
action:
  - {name: torque, values: [-2, 0, 2]}  # At the elbow.
