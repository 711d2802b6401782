extends: [recipe, ease]
pscore_method: item
eta: 0.5
min_propensity: 0.01
loss_choice: 1
reg_weight: 0.0
