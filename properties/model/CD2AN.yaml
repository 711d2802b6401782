extends: [recipe, cosine, ease]
train_neg_sample_args: {sample_num: 4}
aux_weight: 0.1
contrast_temperature: 0.2
contrast_rows: 256
reg_weight: 0.0
biased_share: [0, 0.25, 0.5, 0.75, 1]
per_backbone:
  LightGCN: {learning_rate: 0.06, decay_per_row: 0.04}
