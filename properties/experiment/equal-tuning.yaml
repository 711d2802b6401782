# Every general method with the same search, on one backbone. Each run is tested with the dial and without it.
settings: {dataset: ml-100k, item_prior: none}
models: [DTDN, PopNeg, PopEASE, Vanilla, IPS, DICE, MACR, MultBiW, PDA, REL_MF, MF, MF_IPS,
  CausE, CD2AN, DENS, XSimGCL, PAAC, BCLoss, AdvInfoNCE]
runs:
  PopNeg softmax: {model: PopNeg, loss: softmax, train_neg_sample_args: {sample_num: 16}}
backbones: [LightGCN]
seeds: [2020, 2021, 2022]
trials: 16
baseline: DTDN
