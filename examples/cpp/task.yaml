cost: "10*(1 + cos(theta)) + 0.1*omega^2 + 0.1*torque^2"
discounted: {rate: 0.2}
success: "cos(theta) < -0.99"
