extends: [recipe, ease]
embedding_size: 128
train_neg_sample_args: {sample_num: 4}
variant: CN
smoothing: 0.5
per_backbone:
  MF: {score: cosine, init_scale: 0.1, learning_rate: 0.012, decay_per_row: 1.0}
