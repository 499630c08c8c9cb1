# MMFT-BERT for a CPU or a few thousand questions. It uses the streams that the table has.
model_type: mmft-bert
encoder: cross-encoder/ms-marco-MiniLM-L6-v2
share_encoder: true
layout: choice_first
word_marks: true
priors: [overlap]
window_margin: 8
max_length: 192

num_train_epochs: 2
total_batch_size: 16
learning_rate: 7.0e-5
new_layer_rate_factor: 20
warmup_steps: 0.1
weight_decay: 0.01
