extends: [transformer, ease, slist]
graph_dropout_prob: 0.3
sim_group: 4
cl_lambda: 0.1
kl_weight: 0.01
cl_temp: 1.0
weight_mean: 0.5
use_user_contrast: true
use_item_contrast: true
use_conformity: true
