learning_rate: {loguniform: [0.003, 0.06]}
decay_per_row: {loguniform: [0.002, 8]}  # On LightGCN it wants less than most methods.
score: [dot, cosine]
gamma: {uniform: [0, 0.6]}
warmup: [20, 100]
