# GNNM-VQA as its paper trains it: 37.57% on MSVD-QA there. The other benchmarks' recipes start from this one.
model_type: gnnm-vqa
hidden_size: 512
middle_attention: components
residual: around
learned_positions: false
text_projection: false
word_vectors: stanfordnlp/glove/glove.840B.300d.zip

num_clips: 8
frames_per_clip: 16
sampling: consecutive
image_size: 224
appearance_backbone: microsoft/resnet-101
motion_backbone: resnext101

xavier: true
bf16: false
select_on: validation
num_train_epochs: 25
total_batch_size: 128
learning_rate: 1.0e-4
lr_scheduler_type: constant
halve_every: 5
l2_weight_decay: true
weight_decay: 0
max_grad_norm: 12
