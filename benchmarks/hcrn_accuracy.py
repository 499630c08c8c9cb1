"""The GNNM paper's claim: GNNM-VQA against HCRN, trained on the same features, words and answers.

    python benchmarks/hcrn_accuracy.py train DATA RUN CHECKOUT ANSWERS.json [--epochs N] [--word-vectors FILE]
    python benchmarks/hcrn_accuracy.py compare DATA ANSWERS.json RUN ...

`train` trains thaolmk54/hcrn-videoqa's model as its MSVD-QA settings say, on RUN's inputs, and writes the test answers
of its best epoch on validation. `compare` gives each RUN's paired difference from them.
"""

import argparse
import json
import sys
from functools import cache
from pathlib import Path

import numpy as np
import torch
from measure import DEFAULT, DEVICE, autocast
from torch import nn
from transformers import AutoProcessor

import mmft_hf
from mmft_hf.acceleration.process import keep_freed_memory
from mmft_hf.evaluation.intervals import mean_by_video
from mmft_hf.families.words import read_word_vectors

BATCH_SIZE, LEARNING_RATE, HALVE_EVERY, MAX_GRAD_NORM = 32, 1e-4, 10, 12


def hcrn_model(checkout: str, words: int, answers: int, appearance_size: int, motion_size: int) -> nn.Module:
    """The authors' network, whose two layers that read the motion may have a width of their own."""
    sys.path.insert(0, checkout)
    from model.HCRN import HCRNNetwork
    from model.utils import init_modules

    vocabulary = {"question_token_to_idx": range(words), "answer_token_to_idx": range(answers)}
    model = HCRNNetwork(appearance_size, 512, 300, 16, 8, 1, vocabulary, "none")
    if motion_size != appearance_size:
        visual = model.visual_input_unit
        visual.clip_level_motion_proj = nn.Linear(motion_size, 512)
        visual.sequence_encoder = nn.LSTM(motion_size, 512, batch_first=True)
        init_modules([visual.clip_level_motion_proj, visual.sequence_encoder], w_init="xavier_uniform")
    return model.to(DEVICE)


def hcrn_inputs(texts: list[np.ndarray], features: list[dict]) -> tuple:
    arrays = (np.stack([video[name] for video in features]) for name in ("appearance", "motion"))
    words = nn.utils.rnn.pad_sequence([torch.tensor(text).long() for text in texts], batch_first=True)
    tensors = [torch.from_numpy(array).to(DEVICE).float() for array in arrays]
    return None, None, *tensors, words.to(DEVICE), torch.tensor([len(text) for text in texts])


def train(options: argparse.Namespace) -> None:
    torch.manual_seed(options.seed)
    np.random.seed(options.seed)
    keep_freed_memory()
    processor, rows = AutoProcessor.from_pretrained(options.run), mmft_hf.load_dataset(options.data)
    splits = {split: mmft_hf.VideoQACollator(processor).encode(list(rows[split])) for split in rows}
    answers = sorted(processor.label2id, key=processor.label2id.get)
    widths = [splits["train"][1][0].features[name].shape[-1] for name in ("appearance", "motion")]
    model = hcrn_model(options.checkout, len(processor.tokenizer), len(answers), *widths)
    if options.word_vectors:
        words = model.linguistic_input_unit.encoder_embed.weight.data
        for index, vector in read_word_vectors(options.word_vectors, processor.tokenizer.get_vocab(), 300).items():
            words[index] = torch.from_numpy(vector)
    for module in model.modules():
        if hasattr(module, "relationset"):  # the same lists of subsets, made once
            module.relationset = cache(module.relationset)
    optimizer = torch.optim.Adam(model.parameters(), LEARNING_RATE, fused=True)
    schedule = torch.optim.lr_scheduler.StepLR(optimizer, HALVE_EVERY, gamma=0.5)

    def logits(split: str, places: torch.Tensor) -> torch.Tensor:
        examples = [splits[split][1][place] for place in places]
        with autocast(DEFAULT):
            return model(*hcrn_inputs([it.tokens[0] for it in examples], [it.features for it in examples])).float()

    @torch.no_grad()
    def predict(split: str) -> dict[str, str]:
        model.eval()
        questions = splits[split][0]
        best = torch.cat([logits(split, it).argmax(dim=1) for it in torch.arange(len(questions)).split(BATCH_SIZE)])
        return {question.id: answers[index] for question, index in zip(questions, best, strict=True)}

    labels = torch.tensor([processor.label2id.get(question.answer, -100) for question in splits["train"][0]])
    best_accuracy, best_weights = -1.0, {}
    for epoch in range(1, options.epochs + 1):
        model.train()
        losses = []
        for places in torch.randperm(len(labels)).split(BATCH_SIZE):
            loss = nn.functional.cross_entropy(logits("train", places), labels[places].to(DEVICE))
            loss.backward()
            nn.utils.clip_grad_norm_(model.parameters(), MAX_GRAD_NORM)
            optimizer.step()
            optimizer.zero_grad()
            losses.append(loss.item())
        schedule.step()
        predicted = predict("validation")
        accuracy = np.mean([predicted[question.id] == question.answer for question in splits["validation"][0]])
        print(f"epoch {epoch}: loss {np.mean(losses):.3f}, validation {accuracy:.1%}", flush=True)
        if accuracy > best_accuracy:
            best_accuracy, best_weights = accuracy, {name: it.clone() for name, it in model.state_dict().items()}
    model.load_state_dict(best_weights)
    options.answers.write_text(json.dumps(predict("test")))


def compare(options: argparse.Namespace) -> None:
    predicted = json.loads(options.answers.read_text())
    for run in options.runs:
        report = mmft_hf.evaluate(run, options.data, "test", controls=False)
        videos = [question.video_id for question in report.questions]
        pairs = zip(report.predicted.answers, report.questions, strict=True)
        ours = np.array([answer == question.answer for answer, question in pairs])
        theirs = np.array([predicted[question.id] == question.answer for question in report.questions])
        for name, values, lowest in ((run, ours, 0), ("HCRN", theirs, 0), ("difference", ours * 1.0 - theirs, -1)):
            score = mean_by_video(values * 1.0, videos, (lowest, 1))
            print(f"{name}: {score.value:.1%} ({score.interval[0]:.1%} to {score.interval[1]:.1%})")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(required=True)
    training, comparing = commands.add_parser("train"), commands.add_parser("compare")
    for name in ("data", "run", "checkout"):
        training.add_argument(name)
    training.add_argument("answers", type=Path)
    training.add_argument("--epochs", type=int, default=25)
    training.add_argument("--word-vectors", metavar="FILE")
    training.add_argument("--seed", type=int, default=1)
    comparing.add_argument("data")
    comparing.add_argument("answers", type=Path)
    comparing.add_argument("runs", nargs="+")
    training.set_defaults(command=train)
    comparing.set_defaults(command=compare)
    options = parser.parse_args()
    options.command(options)
