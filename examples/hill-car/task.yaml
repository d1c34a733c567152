# Rock out of the valley, quickly but without waste.
cost: "1 + 0.1*push^2"
first_exit: {}
terminal: [{when: "x > 2.5"}]
