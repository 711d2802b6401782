extends: [ease]
epochs: 1
train_neg_sample_args: ~
