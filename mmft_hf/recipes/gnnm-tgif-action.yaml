# GNNM-VQA as its paper trains it: 90.11% on TGIF-QA's action task there.
base: gnnm-msvd
task: multiple_choice
