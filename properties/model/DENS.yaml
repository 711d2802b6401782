extends: [recipe, ease]
train_neg_sample_args: {sample_num: 6}
gamma: 0.3
warmup: 100
reg_weight: 0.0
per_backbone:
  LightGCN: {decay_per_row: 0.02}
