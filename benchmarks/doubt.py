"""How often a run doubts ordinary questions, and those that it should: python benchmarks/doubt.py RUN DATA FOREIGN

DATA is the run's own table, and FOREIGN one with other footage. For the table `actions`, rewordings are tried too.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

import mmft_hf
from mmft_hf.evaluation.subsets import default_split

UNRELATED = [
    "What is the capital of France?",
    "How do I bake bread?",
    "Who wrote Hamlet?",
    "What is 17 times 23?",
    "Will it rain tomorrow?",
    "Why is the sky blue?",
    "When did the war end?",
    "What is the meaning of life?",
    "Which planet is the largest?",
    "How much does a ticket cost?",
    "What is your name?",
    "Where is the nearest station?",
    "What is the boiling point of water?",
    "Who is the president?",
    "Translate this into German.",
    "What year is it?",
    "How tall is Mount Everest?",
    "Is tea better than coffee?",
    "What does DNA stand for?",
    "Which language has the most speakers?",
]
REWORDINGS = {
    "What does the person do first?": [
        *("What does he start with?", "What is the first action?", "How does the video begin?"),
        *("What did the person do initially?", "In the beginning, what does the actor do?"),
        "What's the opening move?",
    ],
    "What does the person do last?": [
        *("What is the final action?", "How does it end?", "What does she do to finish?"),
        *("Finally, what does the person do?", "What does the person end with?", "What's the last thing they do?"),
    ],
    "What does the person do right after jumping?": [
        *(
            "What follows the jump?",
            "After jumping, what does he do?",
            "What does the person do once they have jumped?",
        ),
        "What did the woman do immediately following jumping?",
    ],
    "What does the person do right before bending?": [
        *("What precedes bending?", "What does the man do before bending?", "Bending comes right after what?"),
        "What does the person do until bending?",
    ],
}


def main(run, data, foreign):
    ask, table, other = mmft_hf.load(run), mmft_hf.Table.open(data), mmft_hf.Table.open(foreign)
    questions = table.questions(default_split(table))
    some = questions[:: len(questions) // 20][:20]

    def row(question, /, **changes):
        video = table.videos[question.video_id]
        given = {"video": video.path, "subtitles": video.subtitles, "start": question.start, "end": question.end}
        return given | {"question": question.question, "choices": question.choices, "video_id": ""} | changes

    def doubted(label, rows):
        print(f"{label}: {np.mean([bool(best['doubt']) for best, *_ in ask(rows)]):.0%} of {len(rows)} doubted")

    choices = ["Paris", "Seven", "Never", "With flour", "Jupiter"] if some[0].choices else []
    doubted(
        "unrelated questions",
        [row(it, question=text, choices=choices) for it, text in zip(some, UNRELATED, strict=True)],
    )
    with tempfile.TemporaryDirectory() as folder:
        for name in ("0.png", "1.png"):
            Image.new("RGB", (64, 64)).save(Path(folder, name))
        doubted(
            "black video",
            [row(it, video=folder, subtitles="" if choices else None, start=None, end=None) for it in some],
        )
    videos = [other.videos[name] for name in list(other.videos)[:: len(other.videos) // 20]]
    elsewhere = ({"video": it.path, "subtitles": it.subtitles, "start": None, "end": None} for it in videos)
    doubted("foreign footage", [row(it, **own) for it, own in zip(some, elsewhere, strict=False)])

    if pairs := [(it, text) for it in questions for text in REWORDINGS.get(it.question, ())]:
        report = mmft_hf.evaluate(run, table, controls=False)
        print(f"ordinary questions: {report.doubt['share']:.1%} of {len(questions)} doubted")
        answers = [best for best, *_ in ask([row(it, question=text) for it, text in pairs])]
        right = np.array([best["answer"] == it.answer for best, (it, _) in zip(answers, pairs, strict=True)])
        sure = np.array([not best["doubt"] for best in answers])
        print(
            f"{len(pairs)} rewordings, undoubted: {(sure & ~right).mean():.1%} wrong, {(sure & right).mean():.1%} right"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
