import pytest
from tiny import make_clips

import mmft_hf
from mmft_hf.priors import responses
from mmft_hf.priors.blip import Blip
from mmft_hf.priors.language_models import LanguageModel

WORDS = ["cat", "egg", "hat"]


@pytest.fixture
def clips(tmp_path):
    """Coloured clips with their `questions.csv`. In each, one of three things is said."""
    folder = make_clips(tmp_path / "project")
    for number in range(21):
        cue = f"1\n00:00:00,000 --> 00:00:01,000\nthere is a {WORDS[number // 3 % 3]}\n"
        (folder / f"clips/{number}.srt").write_text(cue)
    return folder


@pytest.fixture
def table(clips):
    """Prepares a table of the clips' colours for a task."""

    def prepare(task="open_ended"):
        rows, colours = [], ["red", "green", "blue"]
        for number, split in enumerate(["train"] * 12 + ["validation"] * 3 + ["test"] * 6):
            row = {"video": f"clips/{number}.gif", "question": "What colour is it?", "split": split}
            row["answer"] = number % 3 if task == "count" else colours[number % 3]
            rows.append(row | {"choices": colours} if task == "multiple_choice" else row)
        return mmft_hf.prepare(rows, clips / task, videos=clips, task=task)

    return prepare


@pytest.fixture
def frozen(answerers):
    return {"vqa_model": answerers["blip"], "reader_model": answerers["t5"]}


@pytest.fixture
def asked(monkeypatch):
    """The queries that reach a frozen answerer during a test, by its class's name."""
    seen = []
    responses._recent.clear()

    def recording(respond):
        return lambda self, queries: seen.extend((type(self).__name__, it) for it in queries) or respond(self, queries)

    for model_class in (Blip, LanguageModel):
        monkeypatch.setattr(model_class, "respond", recording(model_class.respond))
    return seen
