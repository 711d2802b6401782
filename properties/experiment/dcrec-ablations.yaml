# The DCRec paper's ablations, beside stock SASRec.
settings: {dataset: ml-1m, model: DCRec, dial: false}
runs:
  DCRec: {}
  no user contrast: {use_user_contrast: false}
  no item contrast: {use_item_contrast: false}
  no contrast: {use_user_contrast: false, use_item_contrast: false}
  unweighted: {use_conformity: false}
  SASRec: {model: SASRec}
baseline: DCRec
