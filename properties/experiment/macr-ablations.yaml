# The MACR paper's ablations.
settings: {dataset: ml-10m, model: MACR, valid_metric: Hit@20, eval_args: {split: {MACR: [0.8, 0.1, 0.1]}}, dial: false}
runs:
  MACR: {}
  no user branch: {user_branch: false}
  no item branch: {item_branch: false}
  no item loss: {item_loss_weight: 0}
  no user loss: {user_loss_weight: 0}
baseline: MACR
