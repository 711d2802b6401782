learning_rate: {loguniform: [0.003, 0.06]}
decay_per_row: {loguniform: [0.02, 8]}
score: [dot, cosine]
contrast_weight: {loguniform: [0.01, 5]}
align_weight: {loguniform: [0.1, 50]}
gamma: {uniform: [0, 1]}
beta: {uniform: [0, 1]}
