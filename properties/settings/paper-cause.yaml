# CausE as in the DICE paper (Zheng et al., WWW 2021). Published Recall@20 on its ML-10M: 0.1157.
model: CausE
dis_pen: 0.01
treated_share: 0
separate_graphs: true
backbone: MF
embedding_size: 64
init_scale: 0.125
train_neg_sample_args: {distribution: uniform, sample_num: 4}
# The paper takes 128 positives a step. This takes 8,192, at the same rate.
train_batch_size: 32768
learning_rate: 0.01
init: uniform
learner: amsgrad
betas: [0.5, 0.99]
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
