"""What docs/priors.md says of `zero-shot`, beyond what `mmft-hf evaluate zero-shot` gives.

python benchmarks/zero_shot.py fit TVQA             the constants in families/zero_shot.py, from the train split
python benchmarks/zero_shot.py peers MSVD           beside both sizes of SmolVLM2, on a sample of the test split
python benchmarks/zero_shot.py unrelated MSVD TVQA  each test set with the other's clips or dialogue added
"""

import random
import sys

import numpy as np
import torch
from torch.nn import functional as F
from videos import smolvlm_answerer

import mmft_hf
from mmft_hf.data.examples import encode_questions, gather_for, processor_inputs
from mmft_hf.evaluation.scoring import Scorer
from mmft_hf.evaluation.subsets import default_split
from mmft_hf.families import family_of
from mmft_hf.families.zero_shot import zero_shot
from mmft_hf.inference import Predictor
from mmft_hf.modeling.overlap import minimize
from mmft_hf.priors.base import FrozenOptions
from mmft_hf.priors.encoding import encode_rows
from mmft_hf.priors.wording import stems
from mmft_hf.tasks import OpenEnded

PEERS = [f"HuggingFaceTB/SmolVLM2-{size}-Video-Instruct" for size in ("256M", "500M")]
VIDEOS, QUESTIONS_A_VIDEO, UNRELATED_CLIPS = 20, 6, 20


def fit(tvqa):
    (_, processor), questions = zero_shot(), tvqa.questions("train")
    examples = encode_questions(processor, questions, gather_for(processor, tvqa, questions))
    columns = [np.column_stack([it.priors["reader"], it.priors["overlap"]]) for it in examples]
    scores, labels = torch.tensor(np.array(columns)), torch.tensor([question.label for question in questions])
    penalty = 1 / (2 * len(labels))
    weights = minimize(lambda it: F.cross_entropy(scores @ it, labels) + penalty * it.square().sum(), torch.zeros(9))
    print("the reader's weight, then those of overlap:", weights.double().numpy().round(2).tolist())
    for name, logits in {"the reader alone": scores[..., 0], "with overlap": scores @ weights}.items():
        print(f"{name}: {(logits.argmax(dim=1) == labels).float().mean():.1%} of train")


def show(name, scorer, answers, ours=None):
    score = scorer.score(answers)
    line = "{}: {:.1%} ({:.1%} to {:.1%})".format(name, score.value, *score.interval)
    if ours is not None:
        paired = scorer.compare(ours, name, answers).difference
        line += "; the first row's lead is {:+.1%} ({:+.1%} to {:+.1%})".format(paired.value, *paired.interval)
    print(line, flush=True)


def peers(msvd):
    """Each answers in its own words, and is right if its first word is a form of the true one."""
    chance, questions, ask = random.Random(0), msvd.questions("test"), mmft_hf.load()
    by_video = [
        [it for it in questions if it.video_id == video]
        for video in chance.sample(sorted({it.video_id for it in questions}), VIDEOS)
    ]
    sample = [it for own in by_video for it in chance.sample(own, min(QUESTIONS_A_VIDEO, len(own)))]
    scorer = Scorer(OpenEnded(), [stems(it.answer)[0] for it in sample], [it.video_id for it in sample])

    def first_words(answer):
        return [[*stems(answer(str(msvd.videos.paths[it.video_id]), it.question)), ""][0] for it in sample]

    ours = first_words(lambda video, question: ask(video, question)[0]["answer"])
    show(f"zero-shot, on {len(sample)} questions", scorer, ours)
    for peer in PEERS:
        show(peer, scorer, first_words(smolvlm_answerer(peer, "Answer in one word.")), ours)


def unrelated(msvd, tvqa):
    chance, tested = random.Random(0), {}
    for table in (msvd, tvqa):
        model, processor = zero_shot()
        predictor = Predictor.owning(*family_of(model.config).for_table(model, processor, table))
        questions = table.questions(default_split(table))
        inputs = gather_for(predictor.processor, table, questions)
        tested[table] = predictor, questions, [processor_inputs(question, inputs) for question in questions]
    clips = {id(tokens): tokens for row in tested[msvd][2] if (tokens := row.get("vqa_tokens")) is not None}
    donors = {
        msvd: ("subtitles", [tvqa.videos[video].subtitles for video in tvqa.videos]),
        tvqa: ("vqa_tokens", list(clips.values())[:UNRELATED_CLIPS]),
    }
    for table, (predictor, questions, rows) in tested.items():
        name, values = donors[table]
        donated = {question.video_id: chance.choice(values) for question in questions}
        mixed = [row | {name: donated[question.video_id]} for row, question in zip(rows, questions, strict=True)]
        task, options = predictor.task, FrozenOptions(store=table.default_store)
        own, with_other = (
            [task.decode(it.logits) for it in predictor.predict(encode_rows(predictor.processor, given, options))]
            for given in (rows, mixed)
        )
        scorer = Scorer(task, list(map(task.true_label, questions)), [question.video_id for question in questions])
        show(table.name, scorer, own)
        show(f"with unrelated {name}", scorer, with_other, own)


if __name__ == "__main__":
    {"fit": fit, "peers": peers, "unrelated": unrelated}[sys.argv[1]](*map(mmft_hf.Table.open, sys.argv[2:]))
