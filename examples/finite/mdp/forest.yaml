discounted: {factor: 0.9}
