gpu_budget: 20
stages:
  front: { goal: 2 }
  embed: { goal: 4, gpus: 0.5 }
  model: { goal: 2, gpus: 2 }
