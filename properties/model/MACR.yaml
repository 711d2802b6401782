extends: [recipe, ease]
c: [0, 0.5, 1, 2, 3, 5, 7, 10, 15, 20, 30, 40, 50]
item_loss_weight: 0.1
user_loss_weight: 0.001
reg_weight: 0.0
item_branch: true
user_branch: true
mlp_hidden_size: []
dropout_prob: 0.0
broadcast_loss: false
per_backbone:
  MF: {score: cosine, cosine_scale: 6, init_scale: 0.1, learning_rate: 0.012, decay_per_row: 1.0}
  LightGCN: {decay_per_row: 0.02}
