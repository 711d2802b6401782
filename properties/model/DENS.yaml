extends: [recipe, ease]
train_neg_sample_args: {sample_num: 6}
gamma: 0.3
gate_rows: 2048
warmup: 100
pick_by_mean: true
reg_weight: 0.0
per_backbone:
  LightGCN: {gamma: 0.1, learning_rate: 0.06, decay_per_row: 0.02}
