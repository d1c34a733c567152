# Left alone, the oscillator swings to about 2. Hold it on the unit circle instead.
cost: "10*(hypot(q, v) - 1)^2 + 0.1*force^2"
average: {}
