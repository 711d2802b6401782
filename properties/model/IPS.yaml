extends: [recipe, ease]
embedding_size: 128
train_neg_sample_args: {sample_num: 4}
variant: CN
smoothing: 0.5
per_backbone:
  MF: {decay_per_row: 0.5}  # By cosine it gains on real data, but loses to Vanilla on simulated conformity.
