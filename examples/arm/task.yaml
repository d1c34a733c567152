# Bring the hand to rest at (1, 1).
cost: >-
  (cos(shoulder) + cos(shoulder + elbow) - 1)^2 + (sin(shoulder) + sin(shoulder + elbow) - 1)^2
  + 0.05*(w1^2 + w2^2) + 0.02*(t1^2 + t2^2)
discounted: {rate: 0.3}
