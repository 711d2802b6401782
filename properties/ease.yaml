# PopEASE's settings, for the model and for the item prior. λ and the discount are chosen on validation.
ease_reg: auto
ease_discount: auto
ease_user_exponent: 0.2
