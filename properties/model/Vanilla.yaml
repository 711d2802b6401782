extends: [recipe, ease]
loss: bpr
per_backbone:
  MF: {decay_per_row: 0.5}  # The plain baseline keeps the plain inner product.
  LightGCN: {decay_per_row: 0.02}
