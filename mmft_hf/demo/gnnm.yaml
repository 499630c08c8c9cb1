# GNNM-VQA for the demo's cartoons, which a few small frames show well enough. For real videos, use gnnm-small.
model_type: gnnm-vqa
hidden_size: 64
learned_positions: true

appearance_backbone: facebook/dinov2-small
motion_backbone: difference
num_clips: 4
frames_per_clip: 2
image_size: 56

select_on: validation
num_train_epochs: 14
total_batch_size: 24
questions_per_video: 3
learning_rate: 2.0e-3
warmup_steps: 0.05
weight_decay: 0.01
logging_steps: 1000
