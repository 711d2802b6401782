# Mult-BiW on MF as its code runs it (Zhu et al., ACM TOIS 2026). Published NDCG@10 on DICE's ML-10M: 0.1183.
# The code gives values for its Amazon data only: a rate of 1e-4, decay 1e-6, η 1 and 400 epochs.
# These four were chosen on ML-10M's validation part.
model: MultBiW
backbone: MF
embedding_size: 64
init_scale: 0.01
train_batch_size: 256
learner: dense_adam
learning_rate: 1e-3
weight_decay: 3e-7
eta: 2.0
epochs: 70
eval_step: 2
stopping_step: 40
valid_metric: NDCG@10
score: dot
graph_exponent: 0.5
hide_batch: false
user_share: 1.0
average_epochs: 0
dial: false
