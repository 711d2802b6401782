extends: [recipe, ease]
eta: 0.1
stages: 1
predict_method: [PD, PDA]
pscore_method: item
reg_weight: 0.0
