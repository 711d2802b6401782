learning_rate: {loguniform: [0.0005, 0.01]}
cl_lambda: {loguniform: [0.01, 1]}
kl_weight: {loguniform: [0.01, 1]}
hidden_dropout_prob: {uniform: [0.1, 0.5]}
