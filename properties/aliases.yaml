# Other names that --model accepts.
IPS-C: {model: IPS, variant: C}
IPS-CN: {model: IPS, variant: CN}
IPS-CNSR: {model: IPS, variant: CNSR}
PD: {model: PDA, predict_method: PD}
BMSE:
  model: IPS
  variant: CN
  note: Running IPS-CN, the method that the DTDN paper describes under the name BMSE. It is not Li et al.'s BMSE.
CausPref:
  model: CausE
  note: Running CausE, the method that the DTDN paper describes under the name CausPref. It is not He et al.'s CausPref.
