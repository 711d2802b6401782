extends: [recipe, ease]
embedding_size: 128  # As many weights as the methods with two causes.
train_neg_sample_args: {distribution: popularity, sample_num: 8, alpha: 0.9}
loss: bpr
