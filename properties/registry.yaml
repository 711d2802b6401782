# What we ship, each with its reference. An installed package lists its own in the same way, as entry points.
model:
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
  PDA: recbole_debias.model.methods.pda:PDA
  PopEASE: recbole_debias.model.methods.popease:PopEASE
  PopNeg: recbole_debias.model.methods.popneg:PopNeg
  REL_MF: recbole_debias.model.methods.rel_mf:REL_MF
  Vanilla: recbole_debias.model.methods.vanilla:Vanilla

backbone:
  MF: recbole_debias.model.backbones:MF
  LightGCN: recbole_debias.model.backbones:LightGCN

sampler: {}

split: {}

metric: {}
