# GNNM-VQA as its paper trains it: 56.05% on TGIF-QA's FrameQA task there.
base: gnnm-msvd
task: open_ended
