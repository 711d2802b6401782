# The DTDN paper's main table, with our controls.
settings: {dataset: ml-10m, dial: false, item_prior: none}
models: [Vanilla, IPS-CN, CausE, DICE, CD2AN, DENS, MACR, MultBiW, PopNeg, PopEASE, DTDN]
runs:
  PopNeg softmax: {model: PopNeg, loss: softmax, train_neg_sample_args: {sample_num: 16}}
backbones: [MF, LightGCN]
baseline: DTDN
