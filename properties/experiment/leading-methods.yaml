# The methods that lead with default settings, with the plain baseline.
settings: {dataset: ml-10m, dial: false, item_prior: none}
models: [Vanilla, IPS-CN, DICE, MACR, MultBiW, PopNeg, PopEASE, DTDN]
runs:
  PopNeg softmax: {model: PopNeg, loss: softmax, train_neg_sample_args: {sample_num: 16, alpha: 0.85}}
backbones: [LightGCN]
seeds: [2020, 2021, 2022]
baseline: DTDN
