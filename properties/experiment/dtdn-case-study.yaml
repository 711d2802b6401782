# The DTDN paper's case study: see the report's t-SNE and its sample users. Add --item_file for titles.
settings: {dataset: ml-10m, dial: false, item_prior: none}
models: [DTDN, IPS-CN, CD2AN]
backbones: [LightGCN]
baseline: DTDN
