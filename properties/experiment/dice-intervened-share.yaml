# The DICE paper's share of intervened training rows, from 0 to 20% of all rows. CausE cannot run at 0.
settings: {dataset: ml-10m, eval_args: {split: {DICE: [0.6, 0.2, 0.05, 0.15]}}, dial: false}
runs:
  DICE: {model: DICE, sweep: {keep_intervened: [0, 0.25, 0.5, 0.75, 1]}}
  IPS-CNSR: {model: IPS-CNSR, sweep: {keep_intervened: [0, 0.25, 0.5, 0.75, 1]}}
  CausE: {model: CausE, sweep: {keep_intervened: [0.25, 0.5, 0.75, 1]}}
baseline: DICE
