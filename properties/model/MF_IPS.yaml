extends: [recipe, ease]
train_neg_sample_args: {sample_num: 4}
pscore_method: item
eta: 1.0
min_propensity: 0.01
per_backbone:
  LightGCN: {decay_per_row: 0.02}
hardness: 1  # Its estimate holds only for negatives as they are drawn.
