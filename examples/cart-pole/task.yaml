# Swing up, and balance in the middle of the track.
cost: "2*(1 + cos(theta)) + 0.3*x^2 + 0.01*v^2 + 0.01*omega^2 + 0.005*force^2"
discounted: {rate: 0.2}
terminal: [{when: "abs(x) > 2.5", cost: "50"}]
