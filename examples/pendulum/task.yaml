# KL value iteration: the loss of the thesis's chapter 6, and the KL price on torque.
cost: "20*(0.5*omega^2 + 9.81*(1 + cos(theta)))"
kl_control_cost: true
discounted: {rate: 0.2}
success: "cos(theta) < -0.9"
