extends: [ease]
epochs: 1
dial: true
train_neg_sample_args: ~
