learning_rate: {loguniform: [0.003, 0.06]}
decay_per_row: {loguniform: [0.02, 8]}
score: [dot, cosine]
aux_weight: {loguniform: [0.001, 0.3]}
