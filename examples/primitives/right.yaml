cost: "0"
kl_control_cost: true
finite_horizon: {seconds: 2}
final_cost: "200*(x - 1)^2 + 50*v^2"
method: riccati
