extends: [recipe, cosine, ease]
train_neg_sample_args: {sample_num: 4}
pscore_method: item
eta: 0.75
min_propensity: 0.01
loss_choice: 1
reg_weight: 0.0
hardness: 1  # Its estimate holds only for negatives as they are drawn.
