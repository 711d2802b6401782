# The DICE paper's ablations.
settings: {dataset: ml-10m, model: DICE, eval_args: {split: {DICE: [0.6, 0.1, 0.1, 0.2]}}, dial: false}
runs:
  DICE: {}
  uniform negatives: {train_neg_sample_args: {distribution: uniform}}
  no conformity loss: {pop_weight: 0}
  no curriculum: {adaptive: false}
  discrepancy: {sweep: {dis_loss: [L1, L2]}}
  one cause: {sweep: {rank_by: [interest, conformity]}}
baseline: DICE
