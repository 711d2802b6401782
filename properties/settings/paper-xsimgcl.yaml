# XSimGCL with its code's settings (Yu et al., IEEE TKDE 2023).
# The code penalises the outputs' norms, unsquared. Here the penalty is on the table's squared norms.
model: XSimGCL
backbone: LightGCN
n_layers: 2
embedding_size: 64
init: xavier
noise: 0.2
contrast_weight: 0.2
contrast_temperature: 0.15
contrast_rows: 2048
reg_weight: 1e-4
train_neg_sample_args: {distribution: uniform, sample_num: 1}
train_batch_size: 2048
learning_rate: 0.001
epochs: 100
stopping_step: 10
score: dot
learner: dense_adam
weight_decay: 0
graph_exponent: 0.5
hide_batch: false
user_share: 1.0
average_epochs: 0
hardness: 1
dial: false
