shortest_path: {goals: [charger-a, charger-b]}
