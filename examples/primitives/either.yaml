compose: [{task: left}, {task: right}]
