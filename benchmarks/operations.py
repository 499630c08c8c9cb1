"""The operations in a step of `mmft-modern` off the CPU, and of the stock model: python benchmarks/operations.py

On a GPU each costs a launch. Their number does not depend on a model's width, so narrow ones are counted here.
"""

import torch
from mmft import WORDS, make_questions
from torch.profiler import profile
from transformers import AutoConfig, AutoModelForMultipleChoice, BertTokenizer

from mmft_hf import MMFTBertConfig, MMFTBertForMultipleChoice, MMFTBertProcessor
from mmft_hf.training.recipe import Recipe


def operations(model, batch):
    """Those that the model and its gradients call, with views, and without the ones that these call in turn."""
    with profile() as profiler:
        model.train()(**batch, labels=torch.zeros(16, dtype=torch.long)).loss.backward()
    events = (it for it in profiler.events() if it.name.startswith("aten::"))
    return sum(not (it.cpu_parent and it.cpu_parent.name.startswith("aten::")) for it in events)


if __name__ == "__main__":
    recipe = Recipe.load("mmft-modern", {"priors": []})
    encoder = AutoConfig.from_pretrained(
        recipe.settings["encoder"], hidden_size=24, intermediate_size=24, pooler_hidden_size=24
    )
    config = MMFTBertConfig(encoder_config=encoder, **recipe.of(MMFTBertConfig))
    tokenizer = BertTokenizer(vocab={it: at for at, it in enumerate(["[PAD]", "[UNK]", "[CLS]", "[SEP]", ".", *WORDS])})
    processor = MMFTBertProcessor.from_config(config, tokenizer, **recipe.of(MMFTBertProcessor))
    ours = operations(MMFTBertForMultipleChoice(config), processor.collate(processor.encode(make_questions(16, None))))
    stock = operations(
        AutoModelForMultipleChoice.from_config(encoder), {"input_ids": torch.randint(5, 99, (16, 5, 32))}
    )
    print(f"{ours:,} operations against the stock model's {stock:,} in one pass: {ours / stock:.2f} times as many")
