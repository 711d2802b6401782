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
stopping_step: 10  # Its gates learn slowly, and the score wavers as c moves.
per_backbone:
  MF: {init_scale: 0.1}
  LightGCN: {decay_per_row: 0.02, graph_exponent: 1.0}
