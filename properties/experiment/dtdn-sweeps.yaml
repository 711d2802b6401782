# The DTDN paper's sweeps of α, β and M. Its M = 0 has no negatives, so ours starts at 1.
settings: {dataset: ml-10m, model: DTDN, dial: false, item_prior: none}
runs:
  DTDN: {}
  α: {sweep: {alpha: [0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1]}}
  β: {sweep: {beta: [0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1]}}
  M: {sweep: {train_neg_sample_args.sample_num: [1, 2, 4, 6, 8, 10]}}
baseline: DTDN
