# MMFT-BERT for one GPU: mmft-small with a wider encoder that was trained on entailment, and room for more context.
base: mmft-small
encoder: cross-encoder/nli-MiniLM2-L6-H768
max_length: 384
learning_rate: 4.0e-5
new_layer_rate_factor: 35
holdout_fraction: 0  # the last epoch is as good as the best, so every question can be trained on
