# The dynamics ignore x and y, so a robot can subtract a moving goal from them before it asks.
dt: 0.1
state:
  - {name: x, min: -3, max: 3, invariant: true}
  - {name: y, min: -3, max: 3, invariant: true}
  - {name: heading, periodic: true}
action:
  - {name: speed, min: -0.3, max: 1}
  - {name: turn, min: -2, max: 2}
