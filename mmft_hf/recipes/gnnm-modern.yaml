# GNNM-VQA for one GPU: features that were trained with text, and a frozen answerer. The task comes from the
# table.
base: gnnm-small
appearance_backbone: google/siglip2-base-patch16-224
frames_per_clip: 1
priors: [matching, probe, vqa]

num_train_epochs: 10
learning_rate: 1.0e-3
