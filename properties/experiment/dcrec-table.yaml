# DCRec beside its two controls, over all items. docs/sequences.md has the results.
settings:
  dataset: reddit
  dial: false
  topk: [1, 10, 20]
  eval_args: {whole_training_file: false}
models: [DCRec, PlainTransformer, SLIST]
runs:
  DCRec with the prior: {model: DCRec, item_prior: slist}
  PlainTransformer with the prior: {model: PlainTransformer, item_prior: slist}
baseline: DCRec
