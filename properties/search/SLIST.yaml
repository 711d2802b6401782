slist_alpha: {uniform: [0, 1]}
slist_train_span: {loguniform: [0.5, 8]}
ease_user_exponent: {uniform: [0, 1]}
