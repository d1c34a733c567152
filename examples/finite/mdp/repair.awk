# Machine repair, after Todorov (PNAS, 2009). Wear x, from 1 to 100, moves to x..x+8 with
# probability 0.9 and to x-9..x-1 with 0.1. Repair u shifts that law circularly to the left.
BEGIN {
  print "state,action,next_state,probability,cost"
  for (x = 1; x <= 100; x++)
    for (u = 0; u <= 9; u++) {
      first = x > 9 ? 0 : 10 - x
      last = x < 93 ? 17 : 109 - x
      total = 0
      for (k = first; k <= last; k++) total += share[k] = (k + u) % 18 < 9 ? 1 : 9
      for (k = first; k <= last; k++)
        printf "%d,%d,%d,%.17g,%.2f\n", x, u, x + k - 9, share[k] / total, 0.02 * x + 0.1 * u
    }
}
