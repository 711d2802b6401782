extends: [recipe, cosine, ease]
backbone: LightGCN
score: cosine
cosine_scale: 8.0
train_neg_sample_args: {sample_num: 16}
bias_epochs: 5
bias_temperature: 0.1
reg_weight: 0.0
per_backbone:
  LightGCN: {bias_rate: 0.1, decay_per_row: 0.5}
  MF: {bias_rate: 0.005}
