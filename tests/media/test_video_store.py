import json
import os
import random
import shutil
import signal
import subprocess
import sys
from dataclasses import asdict, replace

import numpy as np
import pytest
from launching import two_processes
from media_samples import FEATURES, gather_inputs, make_table, numbered, processor_for, write_video

from mmft_hf.data.inputs import available_inputs
from mmft_hf.datasets_scripts.prepare import prepare
from mmft_hf.datasets_scripts.table import Table
from mmft_hf.media import hcrn as hcrn_files
from mmft_hf.media.reader import extract
from mmft_hf.media.store import Store
from mmft_hf.modeling.feature_spec import FeatureSpec
from mmft_hf.modeling.formats import Span

NAMES = [f"{number}.gif" for number in range(5)]
PAPER = FeatureSpec(
    frames_per_clip=16,
    sampling="consecutive",
    image_size=224,
    appearance_backbone="microsoft/resnet-101",
    motion_backbone="resnext101",
)
GATHER = """
import json, os, signal, sys
from mmft_hf.datasets_scripts.table import Table
from mmft_hf import FeatureSpec
from mmft_hf.data.inputs import VideoInputs
from mmft_hf.media import store
table = Table.open(sys.argv[1])
questions, spec = table.questions("train"), FeatureSpec(**json.loads(sys.argv[2]))
{before}
gathered = VideoInputs(table, spec, ["appearance", "motion"]).add(questions)
assert all(gathered[question]["appearance"].any() for question in questions)
{after}
"""


@pytest.fixture
def videos(tmp_path):
    for number, name in enumerate(NAMES):
        write_video(tmp_path / name, numbered(20, 20 * number))
    return tmp_path


def gather_elsewhere(table, spec, before="", after="", launcher=()):
    (script := table.folder.parent / "gather.py").write_text(GATHER.format(before=before, after=after))
    command = [sys.executable, *launcher, script, table.folder, json.dumps(asdict(spec))]
    return subprocess.run(
        command, capture_output=True, text=True, timeout=300, env=os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    )


def test_questions_share_views_that_equal_what_the_reader_gives(videos, spec, monkeypatch):
    monkeypatch.setattr("mmft_hf.media.extraction._FRAMES_AT_ONCE", 12)
    table, questions = make_table(videos, ["0.gif", "0.gif", ("0.gif", 0, 1), ("0.gif", 1, 2), "1.gif"])
    shipped = available_inputs(table) - {"colours"}  # which the third model's test registers
    assert shipped == {"subtitles", "concepts", "vqa_tokens", "outline", "picture_index", *FEATURES}
    inputs = gather_inputs(table, questions, spec, FEATURES)
    assert list(inputs.spec.revisions) == [spec.appearance_backbone] and not inputs.spec.imported
    first, second, early, late, other = (inputs[question]["appearance"] for question in questions)
    assert first is second and first.dtype == np.float16 and not first.flags.owndata and first.base is other.base
    assert not np.array_equal(early, late)
    for question in questions:
        read = extract(videos / question.video_id, processor_for(inputs.spec), start=question.start, end=question.end)
        assert list(inputs[question]) == list(FEATURES)
        assert all(np.array_equal(read[name], inputs[question][name]) for name in FEATURES)

    whole = gather_inputs(table, questions, spec, ["appearance"], use_time_spans=False)
    assert whole[questions[2]]["appearance"] is whole[questions[0]]["appearance"]


def test_only_new_or_changed_videos_are_extracted(videos, spec, extracted):
    table, questions = make_table(videos, NAMES)
    before = gather_inputs(table, questions[:4], spec, FEATURES)
    assert questions[4] not in before
    write_video(videos / "1.gif", numbered(9, 200))
    extracted.clear()
    after = gather_inputs(table, questions, spec, FEATURES)
    assert extracted == ["1.gif", "4.gif"]
    assert not np.array_equal(before[questions[1]]["appearance"], after[questions[1]]["appearance"])


def test_one_unreadable_video_among_a_thousand(tmp_path, spec, extracted):
    content = write_video(tmp_path / "0.gif", numbered(1, 5)).read_bytes()
    for number in range(1000):
        (tmp_path / f"{number}.gif").write_bytes(b"broken" if number == 500 else content)
    table, questions = make_table(tmp_path, [f"{number}.gif" for number in range(1000)])
    with pytest.raises(ValueError, match=r"(?s)1 of 1,000 videos.*500\.gif: it .*--skip-missing"):
        gather_inputs(table, questions, spec, ["appearance"])
    extracted.clear()
    inputs = gather_inputs(table, questions, spec, ["appearance"], skip_missing=True)
    assert [question.video_id for question in questions if question not in inputs] == ["500.gif"] == [*inputs.missing]
    assert not extracted
    (tmp_path / "500.gif").write_bytes(content)
    assert questions[500] in gather_inputs(table, questions, spec, ["appearance"])
    assert extracted == ["500.gif"]


def test_a_span_past_the_end_costs_only_its_own_question(videos, spec):
    table, questions = make_table(videos, [("0.gif", 0, 1), ("0.gif", 60, 61)])
    inputs = gather_inputs(table, questions, spec, FEATURES, skip_missing=True)
    assert [question in inputs for question in questions] == [True, False]


def test_specs_share_a_store_and_never_each_others_features(videos, spec, extracted):
    table, questions = make_table(videos, NAMES[:1])
    trained = gather_inputs(table, questions, spec, FEATURES).spec
    longer = gather_inputs(table, questions, replace(spec, num_clips=4), FEATURES)
    assert longer[questions[0]]["appearance"].shape == (4, 3, 16)
    extracted.clear()
    assert gather_inputs(table, questions, replace(spec, detector="other"), ["appearance"]).spec.revisions
    assert not extracted

    other_weights = replace(trained, revisions={spec.appearance_backbone: "sha256:0"})
    with pytest.raises(ValueError, match="not the model that the features were made with"):
        gather_inputs(table, questions, other_weights, FEATURES)
    (videos / NAMES[0]).unlink()
    assert questions[0] in gather_inputs(table, questions, trained, FEATURES)
    for different in (other_weights, replace(trained, image_size=48)):
        with pytest.raises(ValueError, match="made another way"):
            gather_inputs(table, questions, different, FEATURES)


def test_a_killed_extraction_goes_on_where_it_stopped(videos, spec, extracted):
    table, questions = make_table(videos, NAMES)
    kill = (
        "add = store.Writer.add\n"
        "store.Writer.add = lambda s, v, *a: os.kill(os.getpid(), signal.SIGKILL) if v == '3.gif' else add(s, v, *a)"
    )
    assert gather_elsewhere(table, spec, before=kill).returncode == -signal.SIGKILL
    resumed = gather_inputs(table, questions, spec, FEATURES)
    assert extracted == NAMES[3:]
    unbroken = gather_inputs(table, questions, spec, FEATURES, store=videos / "other")
    assert all(np.array_equal(resumed[question]["motion"], unbroken[question]["motion"]) for question in questions)


def test_files_cut_anywhere_give_whole_values_or_none(tmp_path):
    rng, settings = random.Random(0), {"input": "motion"}
    for trial in range(30):
        cache = Store(tmp_path / str(trial)).cache(settings, "r")
        with cache.writing() as writer:
            for number in range(6):
                writer.add(str(number), Span(), "s", np.full((2, 3), number))
        for file in rng.sample(sorted(cache.folder.glob("*-*")), rng.randint(1, 2)):
            os.truncate(file, rng.randrange(file.stat().st_size))
        cache.refresh()
        assert cache.find("5", Span(), "s") is None
        for number in range(5):
            entry = cache.find(str(number), Span(), "s")
            assert entry is None or cache.load(entry).tolist() == [[number] * 3] * 2


def test_two_processes_share_the_videos(videos, spec):
    table, _ = make_table(videos, NAMES)
    after = "import torch, mmft_hf.processes as p; assert torch.distributed.get_world_size() == 2; p.leave_processes()"
    result = gather_elsewhere(table, spec, after=after, launcher=map(str, two_processes()))
    assert result.returncode == 0, result.stderr
    parts = table.default_store.glob("appearance-*/*.jsonl")
    assert sorted(len(part.read_text().splitlines()) for part in parts) == [2, 3]


def test_a_filled_store_needs_no_decoder_and_no_backbone(videos, spec, tiny_resnet):
    table, questions = make_table(videos, NAMES)
    spec = replace(spec, appearance_backbone=str(shutil.copytree(tiny_resnet, videos / "model")))
    gather_inputs(table, questions, spec, FEATURES)
    shutil.rmtree(videos / "model")
    after = "assert not {'mmft_hf.media.decoding', 'mmft_hf.media.backbones'} & set(sys.modules)"
    result = gather_elsewhere(table, spec, after=after)
    assert result.returncode == 0, result.stderr


def test_format_versions(tmp_path):
    """The bytes are those that version 1 writes."""
    cache = tmp_path / "motion-a14aeb65da4f26ab"
    cache.mkdir()
    (tmp_path / "store.json").write_text('{"format_version": 1}')
    (cache / "shelf.json").write_text('{"settings": {"input": "motion"}, "revision": "r"}')
    (cache / "1-a.jsonl").write_text(
        '{"video": "v", "span": [0.5, null], "source": "s", "offset": 1, "shape": [1, 2]}\n'
    )
    (cache / "1-a.f16").write_bytes(bytes.fromhex("0000003c0040"))
    opened = Store(tmp_path).cache({"input": "motion"}, "r")
    assert opened.load(opened.find("v", (0.5, None), "s")).tolist() == [[1, 2]]
    (cache / "shelf.json").write_text('{"settings": {"input": "motion"}, "revision": "other"}')
    with pytest.raises(ValueError, match="not made as its name says"):
        Store(tmp_path).cache({"input": "motion"}, "r")
    (tmp_path / "store.json").write_text('{"format_version": 2}')
    with pytest.raises(ValueError, match="Upgrade"):
        Store(tmp_path)


def import_hcrn(table, spec, *files, store=None):
    return hcrn_files.import_hcrn(*files, spec, Store(store or table.default_store), table.name, table.videos)


@pytest.fixture
def h5py():
    return pytest.importorskip("h5py")


@pytest.fixture
def hcrn(tmp_path, h5py):
    """A table of videos 1 to 3 without files, and features that hold their video's id. HCRN could not read video 3."""
    (raw := tmp_path / "raw").mkdir()
    rows = [{"id": number, "video_id": number, "question": "what?", "answer": "this"} for number in (1, 2, 3)]
    (raw / "train_qa.json").write_text(json.dumps(rows))
    files = tmp_path / "appearance.h5", tmp_path / "motion.h5"
    layouts = ("resnet_features", [2, 9, 3, 1], (8, 16, 4)), ("resnext_features", [3, 1, 2, 9], (8, 4))
    for path, (name, ids, shape) in zip(files, layouts, strict=True):
        with h5py.File(path, "w") as file:
            file["ids"], file[name] = ids, np.array([np.full(shape, number % 3, np.float32) for number in ids])
    return Table.open(prepare("msrvtt-qa", raw, tmp_path / "table")), *files


def test_hcrn_features_are_found_by_the_papers_spec(hcrn):
    table, *files = hcrn
    questions = table.questions("train")
    assert import_hcrn(table, PAPER, *files) == import_hcrn(table, PAPER, *files) == 2
    assert len(list(table.default_store.glob("*/*.f16"))) == 2
    with pytest.raises(ValueError, match="3: its appearance features are all zeros"):
        gather_inputs(table, questions, PAPER, FEATURES)
    inputs = gather_inputs(table, questions, PAPER, FEATURES, skip_missing=True)
    assert inputs.spec == replace(PAPER, imported=list(FEATURES)) and questions[2] not in inputs
    for question in questions[:2]:
        assert all((array == int(question.video_id)).all() for array in inputs[question].values())

    with pytest.raises(ValueError, match="--from-hcrn"):
        gather_inputs(table, questions, inputs.spec, FEATURES, store=table.folder.parent / "empty")
    trained_on_our_own = replace(PAPER, revisions={"microsoft/resnet-101": "abc", "resnext101": "sha256:0"})
    with pytest.raises(ValueError, match="made another way"):
        gather_inputs(table, questions, trained_on_our_own, FEATURES)


def test_two_benchmarks_with_the_same_ids_keep_their_own_features_in_one_store(hcrn, h5py, tmp_path):
    first, *files = hcrn
    (tmp_path / "raw/youtube_mapping.txt").write_text("a_0_1 vid1\nb_0_1 vid2\nc_0_1 vid3\n")
    second = Table.open(prepare("msvd-qa", tmp_path / "raw", tmp_path / "second"))
    import_hcrn(first, PAPER, *files, store=tmp_path / "store")
    with h5py.File(files[1], "r+") as file:
        file["resnext_features"][:] = 7
    import_hcrn(second, PAPER, *files, store=tmp_path / "store")
    for table, value in ((first, 1), (second, 7)):
        question = table.questions("train")[0]
        inputs = gather_inputs(table, [question], PAPER, FEATURES, store=tmp_path / "store")
        assert (inputs[question]["motion"] == value).all()


def test_hcrn_mistakes(hcrn):
    table, appearance, motion = hcrn
    for message, arguments in {
        "not made as this recipe says": (FeatureSpec(), appearance, motion),
        "not HCRN's appearance file": (PAPER, motion, appearance),
        "not an HDF5 file": (PAPER, appearance, table.folder / "table.json"),
        "features of shape": (replace(PAPER, num_clips=4), appearance, motion),
    }.items():
        with pytest.raises(ValueError, match=message):
            import_hcrn(table, *arguments)
    assert not table.default_store.exists()
