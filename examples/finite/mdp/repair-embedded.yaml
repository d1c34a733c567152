finite_horizon: {steps: 50}
method: embedding
