dt: 0.02
state: [{name: x, min: -2, max: 2}, {name: v, min: -3, max: 3}]
action: [{name: push, drives: {v: 1}}]
