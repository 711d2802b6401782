extends: [recipe, cosine, ease]
pscore_method: item
eta: 0.5
min_propensity: 0.01
loss_choice: 1
reg_weight: 0.0
per_backbone:
  MF: {cosine_scale: 4}
