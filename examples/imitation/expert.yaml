cost: "30*(1 + cos(theta)) + 0.5*omega^2"
kl_control_cost: true
discounted: {rate: 0.2}
