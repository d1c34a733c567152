# The `terminal_costs` of room.awk's walls: `scale` times the squared distance from (gx, gy).
function wall(x, y) { printf "  \"%d:%d\": %g\n", x, y, scale * ((x - gx) ^ 2 + (y - gy) ^ 2) }
BEGIN {
  print "terminal_costs:"
  for (i = 1; i <= side; i++) { wall(0, i); wall(side + 1, i); wall(i, 0); wall(i, side + 1) }
}
