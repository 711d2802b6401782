# Over recipe.yaml, for the methods that do better on MF when they score by cosine.
per_backbone:
  MF: {score: cosine, init_scale: 0.1, learning_rate: 0.012, decay_per_row: 1.0}
