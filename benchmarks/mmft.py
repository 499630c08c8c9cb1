"""MMFT-BERT with three BERT-base streams, on batches of eight questions in random order."""

import gc

import numpy as np
import torch
from measure import DEFAULT, DEVICE, Result, apart, best_in_turn, report, time_batches, training_step
from mmft_peers import CHOICES, AsPublished, StockNineLayers
from torch.nn import functional as F
from transformers import AutoTokenizer, BertTokenizer

from mmft_hf import MMFTBertConfig, MMFTBertForMultipleChoice, MMFTBertProcessor
from mmft_hf.acceleration import FOR_TRAINING, replace_modules
from mmft_hf.acceleration.process import keep_freed_memory
from mmft_hf.datasets_scripts.table import Table
from mmft_hf.inference import Predictor
from mmft_hf.modeling.formats import Span
from mmft_hf.modeling.windows import TVQA_UNKNOWN_SPAN, tvqa_subtitles
from mmft_hf.training.optimization import build_optimizer
from mmft_hf.training.recipe import Recipe
from mmft_hf.training.settings import VideoQAArguments

BATCH_SIZE, TVQA_QUESTIONS = 8, 122_039
WORDS = [f"w{number}" for number in range(5000)]
# Medians and 95th percentiles of TVQA's lengths in tokens. No sample of its concepts was at hand: theirs are assumed.
LENGTHS = {"question": (15, 23), "choice": (5, 13), "subtitles": (37, 74), "concepts": (90, 150)}


def make_questions(count: int, table: str | None) -> list[dict]:
    """Made-up words, in the lengths of a prepared TVQA table's questions, or else drawn from TVQA's statistics."""
    chance = np.random.default_rng(0)

    def draw(name: str) -> int:
        median, high = LENGTHS[name]
        return max(round(chance.lognormal(np.log(median), np.log(high / median) / 1.645)), 1)

    sizes = [[draw(name) for name in ("subtitles", "question", *["choice"] * CHOICES)] for _ in range(count)]
    if table:
        tvqa, tokenizer = Table.open(table), AutoTokenizer.from_pretrained("google-bert/bert-base-uncased")
        sizes = []
        for row in chance.choice(tvqa.questions("train"), count):
            cues = tvqa.videos[row.video_id].subtitles
            span = TVQA_UNKNOWN_SPAN if row.start is None else Span(row.start, row.end)
            subtitles = " ".join(cues[index]["text"] for index in tvqa_subtitles(cues, span))
            sizes.append([len(tokenizer.tokenize(text)) for text in (subtitles, row.question, *row.choices)])
    texts = [[" ".join(chance.choice(WORDS, size)) for size in (draw("concepts"), *row)] for row in sizes]
    return [{"concepts": v, "subtitles": s, "question": q, "choices": choices} for v, s, q, *choices in texts]


def make_batches(questions: list[dict], layout: str, collate: bool = True) -> tuple[MMFTBertProcessor, list]:
    """One question to warm up with, then the batches."""
    vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", ".", *WORDS]
    tokenizer = BertTokenizer(vocab={word: index for index, word in enumerate(vocabulary)})
    processor = MMFTBertProcessor(tokenizer, layout=layout, token_types=False, truncation="end")
    examples = processor.encode(questions)
    batches = [examples[:1], *(examples[first : first + BATCH_SIZE] for first in range(0, len(examples), BATCH_SIZE))]
    return processor, list(map(processor.collate, batches)) if collate else batches


def labels(count: int) -> torch.Tensor:
    return torch.zeros(count, dtype=torch.long, device=DEVICE)


def ours(questions: list[dict], layout: str, dtype: torch.dtype, training: bool) -> Result:
    with torch.device("meta"):
        model = MMFTBertForMultipleChoice(MMFTBertConfig(layout=layout, classifier="concat"))
    model.load_state_dict(AsPublished().weights_for_ours(), strict=False, assign=True)
    for encoder in model.encoders.values():  # the packed path reads neither of these buffers
        encoder.model.embeddings.position_ids = encoder.model.embeddings.token_type_ids = None
    processor, batches = make_batches(questions, layout, collate=training)
    model.to(DEVICE)
    gc.collect()
    if training:
        replace_modules(model, FOR_TRAINING)
        keep_freed_memory()  # as `train` does
        optimizer = build_optimizer(model, VideoQAArguments(**Recipe.load("mmft-tvqa").of(VideoQAArguments)))
        step = training_step(
            model, optimizer, lambda batch: model(**batch.to(DEVICE), labels=labels(len(batch.num_choices))).loss, dtype
        )
    else:
        predictor = Predictor.owning(model, processor, str(dtype).removeprefix("torch."))

        def step(examples: list) -> torch.Tensor:  # as `evaluate` and the pipeline do
            return torch.from_numpy(np.stack([it.logits for it in predictor.predict(examples)]))

    return time_batches(step, batches[:1], batches[1:], count_flops=True)


def peer(questions: list[dict], kind: type, dtype: torch.dtype, training: bool) -> Result:
    batches = []
    for batch in make_batches(questions, "paper")[1]:
        rows = batch.input_ids.split([length for groups in batch.lengths for _, length in groups])
        streams = [rows[first : first + len(rows) // 3] for first in range(0, len(rows), len(rows) // 3)]
        batches.append([[list(stream[choice::CHOICES]) for choice in range(CHOICES)] for stream in streams])
    model = kind().to(DEVICE, dtype).eval()
    torch.backends.cuda.enable_cudnn_sdp(False)  # the peers too would wait for it at each new length
    if training:
        optimizer = torch.optim.Adam(model.parameters(), 2e-5, weight_decay=1e-5)
        step = training_step(
            model, optimizer, lambda batch: sum(F.cross_entropy(it, labels(len(it))) for it in model(batch)), dtype
        )
    else:
        step = torch.no_grad()(lambda batch: model(batch)[-1])
    return time_batches(step, batches[:1], batches[1:])


def inference(options) -> None:
    questions = make_questions(BATCH_SIZE * options.batches, options.tvqa)
    published = apart(peer, questions, AsPublished, torch.float32, False)
    exact = apart(ours, questions, "paper", torch.float32, False)
    stock, default = best_in_turn(
        (peer, questions, StockNineLayers, DEFAULT, False), (ours, questions, "paper", DEFAULT, False)
    )
    for result, tolerance in ((exact, 1e-4), (default, 0.05), (stock, 0.05)):
        np.testing.assert_allclose(result.outputs, published.outputs, atol=tolerance, rtol=0)
    report("MMFT-BERT inference, paper's layout, float32", exact, "as published", published, torch.float32)
    report("the same, default precision", default, "as published", published, DEFAULT)
    report("the same", default, "stock, 9 layers", stock, DEFAULT)
    shared = apart(ours, questions, "shared", DEFAULT, False)
    report("MMFT-BERT inference, shared context", shared, "as published", published, DEFAULT)


def training(options) -> None:
    questions = make_questions(BATCH_SIZE * options.batches, options.tvqa)
    published = apart(peer, questions, AsPublished, torch.float32, True)
    for layout, name in (("paper", "paper's layout"), ("shared", "shared context")):
        result = apart(ours, questions, layout, DEFAULT, True)
        minutes = result.seconds * TVQA_QUESTIONS / BATCH_SIZE / 60
        report(
            f"MMFT-BERT training step, {name} ({minutes:,.0f} min a TVQA epoch)",
            result,
            "as published",
            published,
            DEFAULT,
        )
