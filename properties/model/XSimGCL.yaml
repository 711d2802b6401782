extends: [recipe, cosine, ease]
backbone: LightGCN
noise: 0.2
contrast_rows: 64
score: cosine
cosine_scale: 4.0
train_neg_sample_args: {sample_num: 4}
reg_weight: 0.0
per_backbone:
  LightGCN: {contrast_weight: 0.2, contrast_temperature: 0.15, decay_per_row: 0.02}
  MF:
    contrast_weight: 0.02
    contrast_temperature: 0.3
    steps_per_epoch: 30  # Each step contrasts most users and items, however few its rows.
    learning_rate: 0.02
