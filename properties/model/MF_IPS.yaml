extends: [recipe, ease]
pscore_method: item
eta: 1.0
min_propensity: 0.01
