cost: "3"
kl_control_cost: true
first_exit: {}
terminal: [{when: "abs(x - 2.4) < 0.4 && abs(v) < 1"}]
method: bases
