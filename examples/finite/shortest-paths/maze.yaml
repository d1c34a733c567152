shortest_path: {goals: ["0:4"]}
