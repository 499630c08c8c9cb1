"""`mmft-tvqa` and the authors' program, from equal weights, on equal batches and without dropout.

python benchmarks/step_for_step.py CHECKOUT TVQA

CHECKOUT is github.com/aurooj/MMFT-BERT. Its model runs with its own loss and optimizer, set as its paper says, on the
tokens that our processor makes. Both get a small BERT of random weights, and subtitles' words stand in for concepts.
"""

import sys
import tempfile
from argparse import Namespace
from unittest.mock import MagicMock, patch

import torch
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoTokenizer, BertConfig, BertForMaskedLM

import mmft_hf
from mmft_hf.training.recipe import Recipe

STEPS, WIDTH = 50, 96
THEIR_NAMES = {
    "encoders.q.model.": "embedding.bert.",
    "encoders.v.model.": "vqa_embedding.bert.",
    "encoders.s.model.": "sub_embedding.bert.",
    "stream_classifiers.q.score.": "classifier.",
    "stream_classifiers.v.score.": "vqa_classifier.",
    "stream_classifiers.s.score.": "sub_classifier.",
    "classifier.score.": "joint_classifier.",
    "fusion.layers.": "joint_encoder.layers.",
    "fusion.fuse_token": "fused_vec0",
}


def their_model(checkout, encoder, ours):
    sys.path.insert(0, checkout)
    sys.modules["utils"] = MagicMock()  # it only saves settings
    from tvqa_vqa_2bert_bertfusion_sub import ABC

    unused = dict.fromkeys(
        ["hsz1", "hsz2", "bowsz", "n_layers_cls", "vid_feat_size", "vocab_size", "mac_steps", "aux_loss"], 1
    )
    options = Namespace(
        input_streams=["vcpt", "sub"],
        bsz=8,
        device="cpu",
        embedding_size=WIDTH,
        pretrained_bert=0,
        results_dir=".",
        **unused,
    )
    with patch("tvqa_vqa_2bert_bertfusion_sub.BertConfig", lambda: BertConfig.from_pretrained(encoder)):
        model = ABC(options).eval()
    theirs = model.state_dict()
    for name, weight in ours.state_dict().items():
        if prefix := next((it for it in THEIR_NAMES if name.startswith(it)), None):
            theirs[THEIR_NAMES[prefix] + name.removeprefix(prefix)].copy_(weight)
    return model


def their_losses(model, batches):
    optimizer = torch.optim.Adam(model.parameters(), lr=2e-5, weight_decay=1e-5)
    for batch in batches:
        rows = iter(batch["input_ids"].split([length for own in batch["lengths"] for _, length in own]))
        inputs = {"q": batch["labels"]}
        for stream in ("qa", "vqa", "sqa"):
            own = [next(rows) for _ in range(5 * len(batch["labels"]))]
            for choice in range(5):
                inputs[f"{stream}{choice}"] = ids = pad_sequence(own[choice::5], batch_first=True)
                inputs[f"{stream}{choice}_mask"] = (ids != 0).long()
        scores, _ = model(**inputs)
        names = "joint_scores", "scores_txt", "scores_vid", "scores_sub"
        loss = sum(torch.nn.functional.cross_entropy(scores[it], batch["labels"], reduction="sum") for it in names)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        yield loss.item() / len(batch["labels"])


def main(checkout, data):
    rows = mmft_hf.load_dataset(data)["train"].select(range(8 * STEPS)).remove_columns("table").to_list()
    for row in rows:
        row["concepts"] = [cue | {"text": ", ".join(cue["text"].split()[1:3])} for cue in row["subtitles"]]
    with tempfile.TemporaryDirectory() as folder:
        torch.manual_seed(0)
        dropout = {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0}
        sizes = {"hidden_size": WIDTH, "intermediate_size": 4 * WIDTH, "num_hidden_layers": 5, "num_attention_heads": 4}
        BertForMaskedLM(BertConfig(**sizes, **dropout)).bert.save_pretrained(folder)
        AutoTokenizer.from_pretrained("cross-encoder/ms-marco-MiniLM-L6-v2").save_pretrained(
            folder
        )  # BERT's vocabulary
        recipe = Recipe.load("mmft-tvqa", {"encoder": folder, "fusion_dropout": 0.0})
        encoder = BertConfig.from_pretrained(folder, num_hidden_layers=2)
        model = mmft_hf.MMFTBertForMultipleChoice(
            mmft_hf.MMFTBertConfig(encoder_config=encoder, **recipe.of(mmft_hf.MMFTBertConfig))
        )
        own = recipe.of(mmft_hf.MMFTBertProcessor)
        processor = mmft_hf.MMFTBertProcessor.from_config(model.config, AutoTokenizer.from_pretrained(folder), **own)
        theirs, batches, losses = their_model(checkout, folder, model), [], []
        model.register_forward_hook(
            lambda _, __, batch, output: batches.append(batch) or losses.append(output.loss.item()), with_kwargs=True
        )
        settings = recipe.of(mmft_hf.VideoQAArguments) | {
            "max_steps": STEPS,
            "eval_strategy": "no",
            "disable_tqdm": True,
        }
        arguments = mmft_hf.VideoQAArguments(f"{folder}/run", **settings)
        mmft_hf.VideoQATrainer(model, arguments, train_dataset=rows, processing_class=processor).train()
    gaps = [abs(ours - other) for ours, other in zip(losses, their_losses(theirs, batches), strict=True)]
    print(f"{len(gaps)} steps, from a loss of {losses[0]:.4f} to {losses[-1]:.4f}, differ by up to {max(gaps):.1e}")


if __name__ == "__main__":
    main(*sys.argv[1:])
