extends: [recipe, cosine, ease]
backbone: LightGCN
noise: 0.2
contrast_rows: 256
reg_weight: 0.0
per_backbone:
  # Validation stands still for some epochs, until the vectors have outgrown the noise.
  LightGCN: {contrast_weight: 0.05, contrast_temperature: 0.15, decay_per_row: 0.02, stopping_step: 8}
  MF:
    contrast_weight: 0.02
    contrast_temperature: 0.3
    cosine_scale: 4.0
    train_neg_sample_args: {sample_num: 4}
    steps_per_epoch: 30  # Each step contrasts most users and items, however few its rows.
    learning_rate: 0.02
