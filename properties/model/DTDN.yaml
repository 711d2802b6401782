extends: [recipe, cosine, ease]
backbone: LightGCN
train_neg_sample_args: {distribution: margin, sample_num: 16, alpha: 0.85, margin: 40}
stopping_step: 2
dial: true
use_sampler: true
use_disentangling: true
use_transfer: true
use_selector: true
alpha: 0.2
beta: 0.4
contrast_weight: 0.1
contrast_temperature: 0.2
contrast_rows: 256
head_items: 0.2
sign_weight: 1.0
reg_weight: 0.0
scalars: none
selector_shift: 2.0
interference_weight: 1.0
