# The DTDN paper's variants in which a scalar stands for an interference vector.
settings: {dataset: ml-10m, model: DTDN, dial: false, item_prior: none}
runs:
  DTDN: {}
  j-s: {scalars: j}
  # Under an inner product a scalar on either side gives a product of two scalars, so these three are one model.
  u-s, ij-s, uij-s: {scalars: all}
baseline: DTDN
