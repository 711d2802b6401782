learning_rate: {loguniform: [0.003, 0.06]}
decay_per_row: {loguniform: [0.02, 8]}
cosine_scale: {loguniform: [3, 16]}
bias_rate: {loguniform: [0.002, 0.2]}
