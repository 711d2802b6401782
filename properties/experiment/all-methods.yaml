# Every general method on both backbones, with three seeds for DTDN, DICE and the controls: docs/results.md's table.
settings: {dataset: ml-10m, dial: false, item_prior: none}
models: [Vanilla, IPS-CN, CausE, CD2AN, DENS, MACR, MultBiW, PDA, REL_MF, MF, MF_IPS, PopEASE,
  XSimGCL, PAAC, BCLoss, AdvInfoNCE]
runs:
  DTDN: {model: DTDN, seeds: &three [2020, 2021, 2022]}
  DTDN with the item prior: {model: DTDN, backbone: LightGCN, item_prior: ease}
  DICE: {model: DICE, seeds: *three}
  PopNeg: {model: PopNeg, seeds: *three}
  # The strongest control takes DTDN's negatives, its softmax and, on MF, its recipe. It has one cause and no other loss.
  PopNeg softmax: &softmax
    model: PopNeg
    backbone: LightGCN
    loss: softmax
    train_neg_sample_args: {sample_num: 16, alpha: 0.85}
    seeds: *three
  PopNeg softmax, cosine: {<<: *softmax, backbone: MF, extends: cosine}
backbones: [MF, LightGCN]
baseline: DTDN
