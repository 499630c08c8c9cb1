"""GNNM-VQA against HCRN, at the papers' sizes: 8 clips x 16 frames x 2048 features, d = 512, batches of 32."""

import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from measure import DEFAULT, DEVICE, Result, best_in_turn, report, time_batches, training_step
from torch.nn import functional as F

from mmft_hf import FeatureSpec, GNNMConfig, GNNMForVideoQuestionAnswering, GNNMProcessor
from mmft_hf.acceleration import FOR_TRAINING, replace_modules
from mmft_hf.acceleration.process import keep_freed_memory
from mmft_hf.families.words import word_tokenizer
from mmft_hf.inference import Predictor
from mmft_hf.training.optimization import build_optimizer
from mmft_hf.training.settings import VideoQAArguments

BATCH_SIZE, ANSWERS, MSVD_QUESTIONS = 32, 1852, 30_933
WORDS = [f"w{number}" for number in range(4000)]
SHAPES = {"appearance": (8, 16, 2048), "motion": (8, 2048)}


def make_questions(videos: int, per_video: int, folder: str, dtype: type) -> list[dict]:
    """Questions of MSVD-QA's lengths, on features in memory-mapped files."""
    chance, stored = np.random.default_rng(0), {}
    for name, shape in SHAPES.items():
        np.save(Path(folder, name), chance.random((videos, *shape), np.float32).astype(dtype))
        stored[name] = list(np.load(Path(folder, f"{name}.npy"), mmap_mode="r"))
    return [
        {"question": " ".join(chance.choice(WORDS, round(chance.lognormal(np.log(7), 0.37))))}
        | {name: features[video] for name, features in stored.items()}
        for video in range(videos)
        for _ in range(per_video)
    ]


def in_batches(rows: list) -> list[list]:
    return [rows[first : first + BATCH_SIZE] for first in range(0, len(rows), BATCH_SIZE)]


def ours(videos: int, per_video: int, dtype: torch.dtype, reading: dict) -> Result:
    """Training steps if each video has one question, and otherwise inference over them all."""
    processor = GNNMProcessor(word_tokenizer(WORDS), FeatureSpec(frames_per_clip=16))
    config = GNNMConfig(vocab_size=len(WORDS) + 1, num_labels=ANSWERS, **reading)
    model = GNNMForVideoQuestionAnswering(config).to(DEVICE)
    with tempfile.TemporaryDirectory() as folder:
        examples = processor.encode(make_questions(videos, per_video, folder, np.float16))
        if per_video > 1:
            predictor = Predictor.owning(model, processor)
            return time_batches(lambda part: predictor.predict(part) and None, [examples[:64]], [examples], True)
        batches = [processor.collate(batch).to(DEVICE) for batch in in_batches(examples)]
    labels = torch.zeros(BATCH_SIZE, dtype=torch.long, device=DEVICE)
    replace_modules(model, FOR_TRAINING)
    keep_freed_memory()  # as `train` does
    optimizer = build_optimizer(model, VideoQAArguments(l2_weight_decay=True))
    step = training_step(model, optimizer, lambda batch: model(**batch, labels=labels).loss, dtype)
    return time_batches(step, batches[:2], batches[2:], count_flops=True)


def hcrn(videos: int, per_video: int, checkout: str) -> Result:
    sys.path.insert(0, checkout)
    from model.HCRN import HCRNNetwork

    vocabulary = {"question_token_to_idx": range(len(WORDS) + 1), "answer_token_to_idx": range(ANSWERS)}
    model = HCRNNetwork(2048, 512, 300, 16, 8, 1, vocabulary, "none").to(DEVICE).eval()

    def collate(rows: list[dict]) -> tuple:
        texts = [torch.tensor([int(word[1:]) + 1 for word in row["question"].split()]) for row in rows]
        features = (torch.from_numpy(np.stack([row[name] for row in rows])).to(DEVICE) for name in SHAPES)
        questions = torch.nn.utils.rnn.pad_sequence(texts, batch_first=True).to(DEVICE)
        return None, None, *features, questions, torch.tensor([len(text) for text in texts])

    @torch.no_grad()
    def predict(rows: list[dict]) -> torch.Tensor:
        return torch.cat([model(*collate(batch)) for batch in in_batches(rows)])

    with tempfile.TemporaryDirectory() as folder:
        questions = make_questions(videos, per_video, folder, np.float32)
        if per_video > 1:
            return time_batches(predict, [questions[:64]], [questions])
        batches = [collate(batch) for batch in in_batches(questions)]
    labels = torch.zeros(BATCH_SIZE, dtype=torch.long, device=DEVICE)
    optimizer = torch.optim.Adam(model.parameters(), 1e-4)
    step = training_step(model, optimizer, lambda batch: F.cross_entropy(model(*batch), labels), torch.float32)
    return time_batches(step, batches[:2], batches[2:])


def compare(options) -> None:
    if not options.hcrn:
        print("| GNNM-VQA: not run, since --hcrn names no checkout of thaolmk54/hcrn-videoqa |")
        return
    videos, papers = (
        BATCH_SIZE * (2 + 3 * options.batches),
        {"middle_attention": "components", "learned_positions": False},
    )
    peer, exact, default, components = best_in_turn(
        (hcrn, videos, 1, options.hcrn),
        (ours, videos, 1, torch.float32, {}),
        (ours, videos, 1, DEFAULT, {}),
        (ours, videos, 1, DEFAULT, papers),
    )
    epoch = default.seconds * MSVD_QUESTIONS / BATCH_SIZE
    report("GNNM training step, float32", exact, "HCRN", peer, torch.float32)
    report(f"the same, default precision ({epoch:,.0f} s an MSVD-QA epoch)", default, "HCRN", peer, DEFAULT)
    report("the same with component attention", components, "HCRN", peer, DEFAULT)
    split, peer = best_in_turn((ours, 64, 25, DEFAULT, {}), (hcrn, 64, 25, options.hcrn), rounds=2)
    report("GNNM over 64 stored videos with 25 questions each", split, "HCRN", peer, DEFAULT)
