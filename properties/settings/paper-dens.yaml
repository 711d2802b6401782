# DENS with its code's defaults (Lai et al., WSDM 2023).
model: DENS
backbone: LightGCN
n_layers: 3
embedding_size: 64
init: xavier
gamma: 0.3
warmup: 100
pick_by_mean: false
reg_weight: 1e-4
train_neg_sample_args: {distribution: uniform, sample_num: 6}
train_batch_size: 12288
learner: dense_adam
learning_rate: 0.001
weight_decay: 0
epochs: 300
stopping_step: 10
score: dot
graph_exponent: 0.5
hide_batch: false
user_share: 1.0
average_epochs: 0
hardness: 1
dial: false
