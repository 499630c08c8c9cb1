"""What each CPU replacement in `mmft_hf.acceleration` is worth: whole steps without it, against steps with them all.

    python benchmarks/acceleration.py [WORK ...]

The variants take turns on the same batches, and each has its median step. One that saves under 5% everywhere goes.
"""

import copy
import statistics
import sys
import tempfile

import gnnm
import mmft
import numpy as np
import torch
from measure import DEFAULT, autocast, now, training_step
from transformers import BertConfig

from mmft_hf import FeatureSpec, GNNMConfig, GNNMForVideoQuestionAnswering, MMFTBertConfig, MMFTBertForMultipleChoice
from mmft_hf.acceleration import FOR_INFERENCE, FOR_TRAINING, replace_modules
from mmft_hf.acceleration.process import keep_freed_memory

MINILM = {"hidden_size": 384, "num_hidden_layers": 6, "intermediate_size": 1536}


def gnnm_work(**settings):
    model = GNNMForVideoQuestionAnswering(GNNMConfig(vocab_size=len(gnnm.WORDS) + 1, num_labels=1852, **settings))
    processor = gnnm.GNNMProcessor(gnnm.word_tokenizer(gnnm.WORDS), FeatureSpec(frames_per_clip=16))
    with tempfile.TemporaryDirectory() as folder:
        examples = processor.encode(gnnm.make_questions(7 * gnnm.BATCH_SIZE, 1, folder, np.float16))
        return model, [processor.collate(batch) for batch in gnnm.in_batches(examples)], gnnm.BATCH_SIZE


def mmft_work(layout, **sizes):
    config = MMFTBertConfig(encoder_config=BertConfig(vocab_size=5006, **sizes), share_encoder=True, layout=layout)
    _, batches = mmft.make_batches(mmft.make_questions(7 * mmft.BATCH_SIZE, None), layout)
    return MMFTBertForMultipleChoice(config), batches[1:], mmft.BATCH_SIZE


WORK = {  # the model and its batches, the precision, and whether it trains
    "gnnm-training": (gnnm_work, DEFAULT, True),
    "gnnm-training-float32": (gnnm_work, torch.float32, True),
    "gnnm-training-components": (lambda: gnnm_work(middle_attention="components"), DEFAULT, True),
    "gnnm-training-components-float32": (lambda: gnnm_work(middle_attention="components"), torch.float32, True),
    "mmft-small-training": (lambda: mmft_work("choice_first", **MINILM), DEFAULT, True),
    "mmft-small-inference": (lambda: mmft_work("choice_first", **MINILM), DEFAULT, False),
    "mmft-base-inference": (lambda: mmft_work("paper", num_hidden_layers=4), DEFAULT, False),
}


def make_step(model, replacements, batch_size, dtype, training):
    replace_modules(model := copy.deepcopy(model), replacements)
    if training:
        optimizer, labels = torch.optim.AdamW(model.parameters(), fused=True), torch.zeros(batch_size, dtype=torch.long)
        return training_step(model, optimizer, lambda batch: model(**batch, labels=labels).loss, dtype)
    return torch.no_grad()(autocast(dtype)(lambda batch: model.eval()(**batch)))


def compare(name):
    make, dtype, training = WORK[name]
    (model, batches, batch_size), everything = make(), FOR_TRAINING if training else FOR_INFERENCE
    present = {type(module) for module in model.modules()}
    variants = {"all": everything, "without any": {}}
    for plain, fast in everything.items():
        if plain in present:
            variants[f"without {fast.__name__}"] = {key: it for key, it in everything.items() if key is not plain}
    steps = {label: make_step(model, it, batch_size, dtype, training) for label, it in variants.items()}
    seconds = {label: [] for label in steps}
    for batch in batches * 2:
        for label, step in steps.items():
            start = now()
            step(batch)
            seconds[label].append(now() - start)
    base = seconds.pop("all")
    ratios = {label: statistics.median(np.divide(times, base)[1:]) for label, times in seconds.items()}
    print(f"{name}: {statistics.median(base):.3f} s;", ", ".join(f"{it} {ratios[it] - 1:+.0%}" for it in ratios))


if __name__ == "__main__":
    keep_freed_memory()
    for name in sys.argv[1:] or WORK:
        compare(name)
