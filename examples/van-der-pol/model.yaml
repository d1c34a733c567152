dt: 0.05
state:
  - {name: q, min: -3, max: 3}
  - {name: v, min: -3, max: 3}
action:
  - {name: force, min: -2, max: 2}
