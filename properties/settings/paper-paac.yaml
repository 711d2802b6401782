# PAAC as its authors ran it on Gowalla (Cai et al., KDD 2024). Published Recall@20 there: 0.123.
# The code penalises the outputs' norms, unsquared. Here the penalty is on the table's squared norms.
model: PAAC
backbone: LightGCN
n_layers: 6
embedding_size: 64
init: normal
init_scale: 0.1
noise: 0.2
contrast_weight: 5
contrast_temperature: 0.2
contrast_rows: 2048
gamma: 0.2
beta: 0.2
align_weight: 50
reg_weight: 1e-5
train_neg_sample_args: {distribution: uniform, sample_num: 1}
train_batch_size: 2048
learning_rate: 0.001
epochs: 1000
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
