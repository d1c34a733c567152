# Raise the tip a link above the shoulder, as soon as possible.
cost: "1"
first_exit: {}
terminal: [{when: "-cos(shoulder) - cos(shoulder + elbow) > 1"}]
