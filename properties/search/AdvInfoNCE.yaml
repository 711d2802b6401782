learning_rate: {loguniform: [0.003, 0.06]}
decay_per_row: {loguniform: [0.02, 8]}
cosine_scale: {loguniform: [0.5, 16]}
adversary_rate: {loguniform: [0.0005, 0.05]}
