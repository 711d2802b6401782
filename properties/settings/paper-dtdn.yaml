# DTDN's stated settings (Liu, Tang and Yang, 2025), for our reconstruction. A step is 128 positives; expect hours.
model: DTDN
embedding_size: 64
train_neg_sample_args: {sample_num: 8, margin: 40, margin_share: 1000}
train_batch_size: 1024
learner: dense_adam
learning_rate: 0.001
weight_decay: 0
reg_weight: 1e-4
alpha: 0.1
beta: 0.4
epochs: 100
stopping_step: 100
topk: [20, 50]
score: dot
graph_exponent: 0.5
hide_batch: false
user_share: 1.0
average_epochs: 0
hardness: 1
dial: false
item_prior: none
