extends: [recipe, ease]
train_neg_sample_args: {sample_num: 4}
dis_pen: 10.0
treated_share: [0, 0.5, 1]
separate_graphs: false
lambda_1: 1.0
lambda_2: 1.0
intervened_share: 0.143  # DICE's split has a seventh.
per_backbone:
  MF: {decay_per_row: 0.5}
  LightGCN: {decay_per_row: 0.02}
