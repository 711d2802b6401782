# The transformer and the training recipe that DCRec shares with its control.
hidden_size: 64
inner_size: 256
n_layers: 2
n_heads: 2
hidden_dropout_prob: 0.4
attn_dropout_prob: 0.0
layer_norm_eps: 1e-5  # With RecBole's 1e-12, a short vector that dropout empties makes Adam overflow.
causal: true
branch_scale: 0.03
initializer_range: 0.02
informed_start: true
popularity_offset: true
use_bfloat16: true
item_prior: none
prior_weight: [1, 2, 4, 8, 16, 32, 64]

epochs: 60
stopping_step: 2
train_batch_size: ~
steps_per_epoch: 140
learning_rate: 0.01
decay_per_row: 0.0
betas: [0.9, 0.999]
average_epochs: 1.0
plateau_step: ~
