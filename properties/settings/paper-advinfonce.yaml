# AdvInfoNCE as its authors ran it on KuaiRec (Zhang et al., NeurIPS 2023).
model: AdvInfoNCE
backbone: LightGCN
n_layers: 2
embedding_size: 64
init: xavier
score: cosine
cosine_scale: 0.5  # τ is 2.
negative_weight: 64
adversary_interval: 5
adversary_epochs: 12
adversary_rate: 5e-5
reg_weight: 1e-5
train_neg_sample_args: {distribution: uniform, sample_num: 128}
train_batch_size: 262144  # 2,048 positives.
learning_rate: 3e-5
epochs: 500
stopping_step: 20
learner: dense_adam
weight_decay: 0
graph_exponent: 0.5
hide_batch: false
user_share: 1.0
average_epochs: 0
hardness: 1
dial: false
