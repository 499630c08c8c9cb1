# GNNM-VQA for a CPU or a few thousand questions. The task comes from the table.
model_type: gnnm-vqa
hidden_size: 128

num_train_epochs: 25
per_device_train_batch_size: 32
questions_per_video: 3
learning_rate: 1.0e-3
warmup_steps: 0.05
weight_decay: 0.01
