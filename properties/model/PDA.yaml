extends: [recipe, ease]
eta: 0.25
stages: 1
predict_method: [PD, PDA]
pscore_method: item
reg_weight: 0.0
per_backbone:
  MF: {decay_per_row: 0.5}
  LightGCN: {decay_per_row: 0.02}
