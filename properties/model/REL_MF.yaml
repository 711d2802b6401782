extends: [recipe, ease]
pscore_method: item
eta: 0.5
min_propensity: 0.01
loss_choice: 1
reg_weight: 0.0
per_backbone:
  MF: {score: cosine, cosine_scale: 4, init_scale: 0.1, learning_rate: 0.012, decay_per_row: 1.0}
