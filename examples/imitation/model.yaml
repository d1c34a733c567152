dt: 0.02
state: [{name: theta, periodic: true}, {name: omega, min: -9, max: 9}]
action: [{name: torque, drives: {omega: 1}}]
