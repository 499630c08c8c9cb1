"""TGIF-QA (Jang et al., 2017): four tasks on animated GIFs, each a config."""

from functools import partial
from pathlib import Path

from mmft_hf.datasets_scripts.records import Record, read_csv_records
from mmft_hf.datasets_scripts.release import About, Config, Release, find_in_release, first_word
from mmft_hf.modeling.formats import TaskName
from mmft_hf.questions import Question

ABOUT = About(
    name="tgif-qa",
    title="TGIF-QA",
    terms="From https://github.com/YunseokJANG/tgif-qa (Jang et al., 2017). For academic use only.",
    redistributable=False,
)
TASKS: dict[str, TaskName] = {
    "action": "multiple_choice",
    "transition": "multiple_choice",
    "frameqa": "open_ended",
    "count": "count",
}
OFFICIAL_ROWS = {  # in 2020 the authors took four rows out of two files
    "action": {"train": [20_475, 20_471], "test": [2_274]},
    "transition": {"train": [52_704], "test": [6_232]},
    "frameqa": {"train": [39_392], "test": [13_691]},
    "count": {"train": [26_843, 26_839], "test": [3_554]},
}
QUESTION_FILES = {
    (name, split): f"{split.title()}_{name}_question.csv" for name in TASKS for split in ("train", "test")
}
FRAMEQA_TYPES = ("object", "number", "color", "location")


def read(raw: Path, videos: Path | None = None) -> Release:
    release = Release(ABOUT, {name: Config(TASKS[name], OFFICIAL_ROWS[name]) for name in TASKS})
    gifs: dict[str, str] = {}
    read_file = partial(read_csv_records, is_header=lambda header: "gif_name" in header)
    for (name, split), record in release.read_questions(raw, QUESTION_FILES, read_file):
        question, gif = _question(record, TASKS[name]), record.text("gif_name")
        if (earlier := gifs.setdefault(question.video_id, gif)) != gif:
            raise record.error(f"the key {question.video_id} is {gif} here, and {earlier} in an earlier row.")
        release.add(record, question, split, name)
    release.find_videos(videos or find_in_release(raw, "gifs") or raw, lambda key: [f"{gifs[key]}.gif", gifs[key]])
    return release


def _question(record: Record, task: TaskName) -> Question:
    question, question_type = record.text("question"), first_word(record.text("question"))
    choices, answer, label = [], record.text("answer"), None
    if task == "multiple_choice":
        choices = [record.choice(f"a{number}") for number in range(1, 6)]
        label = record.integer("answer", below=5)  # from 0, though the columns count from 1
        answer = choices[label]
    elif task == "count":
        answer = str(record.integer("answer"))
    else:
        question_type = FRAMEQA_TYPES[record.integer("type", below=len(FRAMEQA_TYPES))]
    return Question(
        id=record.text("vid_id"),  # despite its name, the question's id
        video_id=str(record.integer("key")),
        group=None,
        question=question,
        question_type=question_type,
        choices=choices,
        answer=answer,
        label=label,
        start=None,
        end=None,
    )
