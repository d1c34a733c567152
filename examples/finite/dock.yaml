first_exit: {}
terminal: [{states: [harbour]}]
