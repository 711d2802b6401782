# DTDN against the control that only draws and weights its negatives alike, with the dial and equal tuning.
settings: {dataset: ml-10m, item_prior: none}
models: [DTDN]
runs:
  PopNeg softmax: {model: PopNeg, loss: softmax, train_neg_sample_args: {sample_num: 16}}
backbones: [LightGCN]
seeds: [2020, 2021, 2022]
trials: 8
baseline: PopNeg softmax
