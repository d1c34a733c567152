# Two links in the horizontal plane.
dt: 0.05
state:
  - {name: shoulder, min: -2, max: 2, invariant: true}
  - {name: elbow, min: -2.5, max: 2.5}
  - {name: w1, min: -2.5, max: 2.5}
  - {name: w2, min: -4, max: 4}
action:
  - {name: t1, min: -4, max: 4}
  - {name: t2, min: -2, max: 2}
