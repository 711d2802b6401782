extends: [recipe, ease]
train_neg_sample_args: ~
eta: 1.0
epochs: 30
stopping_step: 30  # The weights keep changing until the last epoch.
