discounted: {factor: 0.9}
forbidden: [shoals]
