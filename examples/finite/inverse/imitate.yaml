first_exit: {}
terminal: [{states: [harbour]}]
method: inverse
