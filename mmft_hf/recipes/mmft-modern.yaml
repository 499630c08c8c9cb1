# MMFT-BERT for one GPU: mmft-small with a stronger encoder that was trained on entailment, more context and a reader.
base: mmft-small
encoder: cross-encoder/nli-deberta-v3-base
layout: choice_last
max_length: 384
learning_rate: 2.5e-5
priors: [overlap, reader]
reader_model: google/flan-t5-large
