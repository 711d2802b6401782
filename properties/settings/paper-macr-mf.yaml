# MACR as its code runs it on Adressa (Wei et al., KDD 2021), but with c and the epoch chosen on validation.
# Published HR@20, chosen on test: 0.136.
model: MACR
backbone: MF
embedding_size: 64
init: xavier
broadcast_loss: true
item_loss_weight: 1e-3
user_loss_weight: 1e-3
reg_weight: 1e-5
train_neg_sample_args: {distribution: uniform, sample_num: 1}
train_batch_size: 1024
learner: dense_adam
learning_rate: 0.001
weight_decay: 0
epochs: 1000
eval_step: 10
stopping_step: 10
valid_metric: Hit@20
score: dot
graph_exponent: 0.5
hide_batch: false
user_share: 1.0
average_epochs: 0
hardness: 1
dial: false
