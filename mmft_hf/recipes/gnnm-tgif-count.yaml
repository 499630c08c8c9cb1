# GNNM-VQA as its paper trains it: a squared error of 3.86 on TGIF-QA's count task there.
base: gnnm-msvd
task: count
count_range: [1, 10] # published scores raise labels of 0 to 1, and clamp predictions
