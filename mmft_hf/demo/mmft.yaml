# MMFT-BERT for the demo's cartoons, which two layers and a few small frames serve. For real videos, use mmft-small.
model_type: mmft-bert
encoder: cross-encoder/ms-marco-MiniLM-L6-v2
encoder_layer: 2
share_encoder: true
streams: [v, s]
layout: shared
word_marks: true
token_types: true

detector: facebook/detr-resnet-50
detector_size: 160
concept_interval: 2.0

select_on: validation
num_train_epochs: 6
total_batch_size: 16
learning_rate: 2.0e-4
new_layer_rate_factor: 10
warmup_steps: 0.1
weight_decay: 0.01
logging_steps: 1000
