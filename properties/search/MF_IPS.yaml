learning_rate: {loguniform: [0.003, 0.06]}
decay_per_row: {loguniform: [0.02, 8]}
score: [dot, cosine]
eta: {uniform: [0, 1]}
