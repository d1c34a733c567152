dt: 0.05
state:
  - {name: x, min: -2.5, max: 2.5, invariant: true}
  - {name: theta, periodic: true}  # Zero hangs down.
  - {name: v, min: -6, max: 6}
  - {name: omega, min: -12, max: 12}
action:
  - {name: force, min: -10, max: 10}
