# Over the model's defaults, for a team's own file. A team is judged on what its users do next, where a named data set
# is a benchmark of debiasing.
eval_args: {split: auto}
accuracy_budget: 0.05
per_model:
  DTDN: {item_prior: auto}
