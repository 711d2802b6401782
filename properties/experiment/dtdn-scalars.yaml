# The DTDN paper's variants in which a scalar stands for an interference vector.
settings: {dataset: ml-10m, model: DTDN}
runs:
  DTDN: {}
  j-s: {scalars: j}
  u-s: {scalars: u}
  ij-s: {scalars: ij}
  uij-s: {scalars: uij}
baseline: DTDN
