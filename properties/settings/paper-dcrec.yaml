# DCRec as its code runs it on Reddit (Yang et al., WWW 2023), but with the epoch chosen on validation.
# Published, chosen on test: HR@1 0.188, NDCG@10 0.336.
model: DCRec
causal: false
layer_norm_eps: 1e-12
branch_scale: 1.0
informed_start: false
popularity_offset: false
cl_lambda: 1.0
kl_weight: 1.0
weight_mean: 0.5
cl_temp: 1.0
hidden_dropout_prob: 0.3
attn_dropout_prob: 0.3
graph_dropout_prob: 0.3
train_batch_size: 128
learning_rate: 0.001
average_epochs: 0
epochs: 300
stopping_step: 20
eval_args: {mode: last100}
topk: [1, 5, 10]
valid_metric: Hit@1
dial: false
