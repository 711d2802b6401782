# BC loss on MF with its code's defaults (Zhang et al., NeurIPS 2022).
model: BCLoss
backbone: MF
embedding_size: 64
init: xavier
score: cosine
cosine_scale: 14.2857  # τ is 0.07.
bias_epochs: 5
bias_rate: 0.0005
bias_temperature: 0.1
reg_weight: 1e-5
train_neg_sample_args: {distribution: uniform, sample_num: 128}
train_batch_size: 131072  # 1,024 positives.
learning_rate: 0.0005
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
