# Drive to the origin, in any heading.
cost: "hypot(x, y) + 0.05*speed^2 + 0.02*turn^2"
discounted: {rate: 0.3}
