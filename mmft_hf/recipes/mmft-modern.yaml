# MMFT-BERT for one GPU: mmft-small with a stronger encoder that was trained on entailment, and room for more context.
base: mmft-small
encoder: cross-encoder/nli-deberta-v3-base
layout: choice_last
max_length: 384
learning_rate: 2.5e-5
holdout_fraction: 0  # the last epoch is as good as the best, so every question can be trained on
