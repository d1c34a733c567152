method: inverse
discounted: {rate: 0.2}
