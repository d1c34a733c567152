dt: 0.05
state:
  - {name: x, min: -3, max: 3}  # Zero is the bottom of the valley.
  - {name: v, min: -7, max: 7}
action:
  - {name: push, drives: {v: 1}}
