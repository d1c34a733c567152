# The channel is dear while the tide is out, for the first two steps.
finite_horizon: {steps: 6}
state_costs: {channel: "t < 2 ? 5 : 0"}
final_cost: 3
final_costs: {harbour: -3}
