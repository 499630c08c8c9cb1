# MMFT-BERT as its paper trains it: Q+V+S with time spans, 73.55% on TVQA's validation split there.
model_type: mmft-bert
encoder: google-bert/bert-base-uncased
encoder_layer: -4
streams: [q, v, s]
layout: paper
fusion: transformer
fusion_layers: 1
fusion_heads: 12
classifier: concat
objective: full

max_length: 256
use_time_spans: true
window: tvqa
truncation: end
token_types: false
concept_commas: false

# Only the +Img ablation reads frames.
appearance_backbone: microsoft/resnet-101
image_size: 224

xavier: true
bf16: false
select_on: validation
eval_strategy: steps
eval_steps: 800
num_train_epochs: 10
total_batch_size: 8
learning_rate: 2.0e-5
lr_scheduler_type: constant
# The authors' loss is a sum over the batch of 8, and ours a mean. These are their 1e-5 and 1e-8 on our scale.
weight_decay: 1.25e-6
adam_epsilon: 1.25e-9
l2_weight_decay: true
max_grad_norm: 0
