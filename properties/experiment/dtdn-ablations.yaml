# The DTDN paper's ablations.
settings: {dataset: ml-10m, model: DTDN, dial: false, item_prior: none}
runs:
  DTDN: {}
  uniform negatives: {use_sampler: false}
  no disentangling: {use_disentangling: false}
  no contrast: {contrast_weight: 0}
  no transfer: {use_transfer: false}
  no selector: {use_selector: false}
baseline: DTDN
