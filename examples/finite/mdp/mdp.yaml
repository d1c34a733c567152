mdp: {}
