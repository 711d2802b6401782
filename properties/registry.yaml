# What we ship, each with its reference. An installed package lists its own in the same way, as entry points.
model:
  AdvInfoNCE: recbole_debias.model.methods.advinfonce:AdvInfoNCE
  BCLoss: recbole_debias.model.methods.bcloss:BCLoss
  CD2AN: recbole_debias.model.methods.cd2an:CD2AN
  CausE: recbole_debias.model.methods.cause:CausE
  DCRec: recbole_debias.model.methods.dcrec:DCRec
  DENS: recbole_debias.model.methods.dens:DENS
  DICE: recbole_debias.model.methods.dice:DICE
  DTDN: recbole_debias.model.methods.dtdn:DTDN
  IPS: recbole_debias.model.methods.ips:IPS
  MACR: recbole_debias.model.methods.macr:MACR
  MF: recbole_debias.model.methods.mf:MF
  MF_IPS: recbole_debias.model.methods.mf_ips:MF_IPS
  MultBiW: recbole_debias.model.methods.multbiw:MultBiW
  PAAC: recbole_debias.model.methods.paac:PAAC
  PDA: recbole_debias.model.methods.pda:PDA
  PlainTransformer: recbole_debias.model.methods.plaintransformer:PlainTransformer
  PopEASE: recbole_debias.model.methods.popease:PopEASE
  PopNeg: recbole_debias.model.methods.popneg:PopNeg
  REL_MF: recbole_debias.model.methods.rel_mf:REL_MF
  SLIST: recbole_debias.model.methods.slist:SLIST
  Vanilla: recbole_debias.model.methods.vanilla:Vanilla
  XSimGCL: recbole_debias.model.methods.xsimgcl:XSimGCL

backbone:
  MF: recbole_debias.model.backbones.mf:MF
  LightGCN: recbole_debias.model.backbones.lightgcn:LightGCN

sampler:
  uniform: recbole_debias.sampler.distributions:Uniform
  popularity: recbole_debias.sampler.distributions:Popularity
  margin: recbole_debias.sampler.distributions:Margin
  pnsm: recbole_debias.sampler.distributions:Pnsm

split:
  IS: recbole_debias.splits.inverse_popularity:InversePopularitySplit
  DICE: recbole_debias.splits.dice:DiceSplit
  MACR: recbole_debias.splits.macr:MacrSplit
  RS: recbole_debias.splits.ratio_and_leave_one_out:RatioSplit
  LS: recbole_debias.splits.ratio_and_leave_one_out:LeaveOneOutSplit
  TS: recbole_debias.splits.by_time:TimeSplit
  auto: recbole_debias.splits.auto:AutoSplit

metric:
  ARP: recbole_debias.evaluator.bias:average_popularity
  APLT: recbole_debias.evaluator.bias:tail_share
  Coverage: recbole_debias.evaluator.bias:coverage
  Gini: recbole_debias.evaluator.bias:exposure_gini
  TopShare: recbole_debias.evaluator.bias:exposure_top_share
  PopRSP: recbole_debias.evaluator.bias:ranking_parity
  PopREO: recbole_debias.evaluator.bias:equal_opportunity
  HeadRecall: recbole_debias.evaluator.bias:head_recall
  TailRecall: recbole_debias.evaluator.bias:tail_recall
  IOU: recbole_debias.evaluator.bias:bestseller_overlap
