# PopEASE's candidates, for the model and for the item prior. The pair is chosen on validation.
ease_reg: [30, 100, 300, 1000]
ease_discount: [0, 0.1, 0.2, 0.3, 0.35, 0.4, 0.45, 0.5, 0.55, 0.6, 0.7]
ease_user_exponent: 0.2
