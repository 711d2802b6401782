extends: [recipe, ease]
train_neg_sample_args: {distribution: pnsm, sample_num: 4, alpha: 0.0, margin: 40, pool: 15}
int_weight: 0.1
pop_weight: 0.1
dis_loss: dcor
dis_pen: 0.01
dcor_rows: 128
adaptive: true
decay: 0.9
rank_by: both
