hidden_size: 64
inner_size: 256
n_layers: 2
n_heads: 2
hidden_dropout_prob: 0.3
attn_dropout_prob: 0.3
graph_dropout_prob: 0.3
layer_norm_eps: 1e-12
initializer_range: 0.02
sim_group: 4
cl_lambda: 1.0
kl_weight: 1.0
cl_temp: 1.0
weight_mean: 0.5
use_user_contrast: true
use_item_contrast: true
use_conformity: true
use_bfloat16: true

epochs: 60
stopping_step: 2
train_batch_size: 512
steps_per_epoch: 500
learning_rate: 0.003
decay_per_row: 0.0
betas: [0.9, 0.999]
average_epochs: 0.3
plateau_step: ~
