# SLIST's settings, for the model and for the item prior of sequential models. It goes over ease.yaml.
ease_user_exponent: 0.25
slist_alpha: 0.8
slist_train_span: 3.0
slist_history_span: [1, 2, 4, 8, 16, 32]
