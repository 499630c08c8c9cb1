# GNNM-VQA as its paper trains it: 35.76% on MSRVTT-QA there.
base: gnnm-msvd
total_batch_size: 64
