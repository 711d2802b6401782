# The eight methods of `equal-tuning` that validate best on ml-100k and adressa, with a search that suits larger data.
settings: {dataset: ml-10m, item_prior: none}
models: [DTDN, PopNeg, PopEASE, MultBiW, XSimGCL, PAAC, CD2AN]
runs:
  PopNeg softmax: {model: PopNeg, loss: softmax, train_neg_sample_args: {sample_num: 16}}
backbones: [LightGCN]
trials: 6
baseline: DTDN
