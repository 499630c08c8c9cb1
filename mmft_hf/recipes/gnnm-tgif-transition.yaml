# GNNM-VQA as its paper trains it: 93.71% on TGIF-QA's transition task there.
base: gnnm-msvd
task: multiple_choice
