"""Video question answering with MMFT-BERT and GNNM-VQA, as a Hugging Face plugin."""
