# GNNM-VQA for a CPU or a few thousand questions. The task comes from the table.
model_type: gnnm-vqa
hidden_size: 128
standardize_features: true
feature_dropout: 0.5
scene_noise: 0.7
motion_scale: 0.1
priors: [probe]

num_train_epochs: 60
total_batch_size: 36
questions_per_video: 3
learning_rate: 8.0e-4
warmup_steps: 0.05
weight_decay: 0.01
