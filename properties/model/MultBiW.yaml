extends: [recipe, cosine, ease]
train_neg_sample_args: ~
eta: 1.0
use_bfloat16: true
epochs: 30
stopping_step: 30  # The weights keep changing until the last epoch.
per_backbone:
  MF: {cosine_scale: 4}
  LightGCN: {decay_per_row: 0.02}
