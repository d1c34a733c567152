compose:
  - {task: west, weight: 0.3}
  - {task: east, weight: 0.7}
