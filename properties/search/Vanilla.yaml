learning_rate: {loguniform: [0.003, 0.06]}
decay_per_row: {loguniform: [0.02, 8]}
score: [dot, cosine]
train_neg_sample_args.sample_num: [1, 4, 8]
