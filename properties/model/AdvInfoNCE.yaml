extends: [recipe, cosine, ease]
backbone: LightGCN
score: cosine
cosine_scale: 6.0
train_neg_sample_args: {sample_num: 16}
negative_weight: 64.0
adversary_interval: 2
adversary_epochs: 4
adversary_rate: 0.005
reg_weight: 0.0
per_backbone:
  LightGCN: {cosine_scale: 10.0}
