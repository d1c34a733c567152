# A random walk in a square room, `side` cells wide, as a chain. Cell x:y steps to each of its four
# neighbours alike. The walls are the cells where x or y is 0 or side + 1, and have no rows.
BEGIN {
  print "state,next_state,probability"
  for (x = 1; x <= side; x++)
    for (y = 1; y <= side; y++)
      for (d = -1; d <= 1; d += 2)
        printf "%d:%d,%d:%d,0.25\n%d:%d,%d:%d,0.25\n", x, y, x + d, y, x, y, x, y + d
}
