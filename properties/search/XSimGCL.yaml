learning_rate: {loguniform: [0.003, 0.06]}
decay_per_row: {loguniform: [0.002, 8]}  # On LightGCN it wants less than most methods.
score: [dot, cosine]
contrast_weight: {loguniform: [0.01, 2]}
contrast_temperature: {loguniform: [0.1, 0.5]}
