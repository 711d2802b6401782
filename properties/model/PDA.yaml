extends: [recipe, ease]
eta: 0.1
stages: 1
predict_method: [PD, PDA]
pscore_method: item
reg_weight: 0.0
per_backbone:
  MF: {score: cosine, cosine_scale: 4, init_scale: 0.1, learning_rate: 0.012, decay_per_row: 1.0}
  LightGCN: {decay_per_row: 0.02}
