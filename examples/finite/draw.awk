# Draws `count` transitions from each state of a table: state,next_state,probability[,cost].
BEGIN { FS = ","; srand(seed) }
NR == 1 { print "state,next_state" (NF > 3 ? ",cost" : ""); next }
{ row[NR] = $1 "," $2 (NF > 3 ? "," $4 : ""); from[NR] = $1; low[NR] = sum[$1]; high[NR] = sum[$1] += $3 }
END {
  while (count-- > 0) {
    for (state in sum) draw[state] = rand()
    for (i = 2; i <= NR; i++) if (draw[from[i]] >= low[i] && draw[from[i]] < high[i]) print row[i]
  }
}
