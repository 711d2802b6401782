# Defaults for every model. docs/settings.md explains each key.
seed: 2020
threads: ~
use_gpu: true
gpu_id: '0'
output: ~
checkpoint_dir: saved
resume: false
refit: ~
show_progress: true
state: INFO
reproducibility: true
tensorboard: false
log_wandb: false
wandb_project: recbole_debias

data_path: dataset/
download_url: ~
benchmark_filename: ~
item_file: ~
columns: ~
USER_ID_FIELD: user_id
ITEM_ID_FIELD: item_id
RATING_FIELD: rating
TIME_FIELD: timestamp
LABEL_FIELD: label
EVENT_FIELD: event
INTERVENE_MASK: intervene_mask
infer_columns: true
ignore_columns: ~
event_kinds: ~
unrated_values: ~
anonymous_users: ask
adjacency: ~
quoted: true
time_format: ~
encoding: utf-8
field_separator: ~
seq_separator: ' '
threshold: auto
use_dislikes: true
val_interval: ~
rm_dup_inter: ~
user_inter_num_interval: ~
item_inter_num_interval: ~
user_sample: ~
keep_intervened: 1.0
split_seed: ~
MAX_ITEM_LIST_LENGTH: 50

eval_args:
  split: {IS: [0.6, 0.1, 0.3]}
  cap: 0.9
  quota: ~
  valid_share: 0.1
  valid_quota: ~
  whole_training_file: true
  group_by: user
  order: RO
  mode: full
  protocol: recbole
  new_users: apart
metrics: [Recall, Hit, NDCG, ARP, APLT, Coverage, Gini, TopShare, PopRSP, PopREO, HeadRecall, TailRecall, IOU]
topk: [10, 20, 50]
valid_metric: Recall@20
candidates: ~
blocked: ~
valid_users: 50000
head_share: 0.8
tail_ratio: 0.1
dial: false
accuracy_budget: 0.0
references: true
metric_decimal_place: 4

# RecBole's own training defaults, so that its stock models stay stock. Our models extend recipe.yaml.
epochs: 300
eval_step: 1
stopping_step: 10
train_batch_size: 2048
train_neg_sample_args:
  distribution: uniform
  sample_num: 1
  alpha: 1.0
  margin: 40
  margin_share: 0.1
  pool: 40
  dynamic: false
  candidate_num: 0
learner: adam
learning_rate: 0.001
weight_decay: 0.0
clip_grad_norm: ~
shuffle: true
loss_decimal_place: 4
