# DICE on MF (Zheng et al., WWW 2021). Published Recall@20 on its ML-10M: 0.1634.
model: DICE
backbone: MF
embedding_size: 64
init_scale: 0.125
int_weight: 0.1
pop_weight: 0.1
dis_loss: dcor
dis_pen: 0.01
adaptive: true
decay: 0.9
train_neg_sample_args: {distribution: pnsm, sample_num: 4, alpha: 0, margin: 40, pool: 40}
# The paper takes 128 positives a step, at a rate of 0.001 with betas of 0.5 and 0.99. This takes 16 times as many,
# at √16 times the rate and with the betas to the 16th power, so that a row moves about as far in an epoch.
train_batch_size: 8192
learning_rate: 0.004
init: uniform
learner: amsgrad
betas: [0, 0.85]
weight_decay: 5e-8
epochs: 500
plateau_step: 5
stopping_step: 9
valid_metric: Recall@50
eval_args: {protocol: dice}
score: dot
graph_exponent: 0.5
hide_batch: false
user_share: 1.0
average_epochs: 0
hardness: 1
dial: false
