# DTDN for a first look: most of its accuracy in a small part of its time. docs/speed.md has the figures.
model: DTDN
backbone: LightGCN
n_layers: 1
embedding_size: 32
train_neg_sample_args: {sample_num: 4}
steps_per_epoch: 15
learning_rate: 0.15
average_epochs: 0.3
stopping_step: 1
item_prior: none
