# The training recipe that all our embedding methods share, over overall.yaml.
backbone: MF
embedding_size: 64
init: normal
score: dot
cosine_scale: 6.0
n_layers: 2
graph_exponent: 0.7
self_loops: false
hide_batch: true
user_share: 0.3
layer_dropout: 0.0
bfloat16_layers: true
hardness: auto
item_prior: none
prior_weight: [0.5, 1, 1.5, 2, 3, 4, 8]

epochs: 100
stopping_step: 3
train_batch_size: ~
weight_decay: ~
betas: [0.9, 0.999]
average_epochs: 1.0
plateau_step: ~

per_backbone:
  MF:
    steps_per_epoch: 120
    init_scale: 0.02
    learning_rate: 0.005
    decay_per_row: 4.0
  LightGCN:
    steps_per_epoch: 30
    init_scale: 0.1
    learning_rate: 0.04
    decay_per_row: 0.1
