learning_rate: {loguniform: [0.002, 0.02]}
hidden_dropout_prob: {uniform: [0.1, 0.6]}
branch_scale: {loguniform: [0.01, 0.2]}
