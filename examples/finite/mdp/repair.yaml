finite_horizon: {steps: 50}
