# GNNM-VQA for one GPU: features that were trained with text, a pretrained question reader, and answers known by their
# words. The task comes from the table.
base: gnnm-small
appearance_backbone: google/siglip2-base-patch16-224
frames_per_clip: 2
encoder: sentence-transformers/all-MiniLM-L6-v2
answer_matching: 50

num_train_epochs: 10
learning_rate: 5.0e-5
new_layer_rate_factor: 20
