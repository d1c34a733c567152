first_exit: {}
terminal: [{states: [harbour]}]
method: z_learning
