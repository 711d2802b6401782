# Defaults for every sequential model, over overall.yaml.
eval_args:
  split: {LS: valid_and_test}
  order: TO
train_neg_sample_args: ~
