"""Scores, intervals and controls, against hand-worked examples and the real TGIF-QA files."""

import random
from dataclasses import replace
from types import SimpleNamespace

import evaluate
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tiny import run

from mmft_hf.data.inputs import VideoInputs
from mmft_hf.datasets_scripts.table import Table
from mmft_hf.evaluation import metrics
from mmft_hf.evaluation.controls import guess_without_video, swap_videos
from mmft_hf.evaluation.intervals import mean_by_video
from mmft_hf.evaluation.metrics import Accuracy, CountError
from mmft_hf.evaluation.report import evaluate_predictor
from mmft_hf.evaluation.scoring import Scorer
from mmft_hf.inference import Prediction
from mmft_hf.modeling.configuration_gnnm import GNNMConfig
from mmft_hf.modeling.feature_spec import FeatureSpec
from mmft_hf.modeling.processing import Example
from mmft_hf.questions import Question
from mmft_hf.tasks import TASKS, OpenEnded, task_of

seeded = settings(derandomize=True, deadline=None, max_examples=40)


def question(number, answer="", choices=(), video=None, text="What is it?"):
    label = list(choices).index(answer) if choices else None
    video = str(number if video is None else video)
    return Question(str(number), video, None, text, "what", list(choices), str(answer), label, None, None)


def report_for(config, questions, logits):
    """The report on a model that gives these logits."""
    predictions = [Prediction(np.array(row, dtype=np.float32), {}, {}) for row in logits]
    processor = SimpleNamespace(encode=lambda rows: [Example([], 0, {}) for _ in rows], task=config.task, priors=[])
    vars(processor).update(label2id=None, id2label=config.id2label, feature_spec=FeatureSpec(), video_inputs=())
    vars(processor).update(find_moments=False, answer_kinds={}, span=lambda row: None, uses_words=lambda row: False)
    model = SimpleNamespace(config=config, task=task_of(config), processor=processor, dtype=None)
    by_video = sorted(zip(questions, predictions, strict=True), key=lambda pair: pair[0].video_id)
    model.model, model.predict = model, lambda *_, **__: [prediction for _, prediction in by_video]
    table = SimpleNamespace(name="custom", config="default", identity={}, has_spans=False, content_of=str)
    table.model_labelled = lambda split: 0
    inputs = VideoInputs(table, FeatureSpec(), [], store="unused")
    return evaluate_predictor(model, inputs, table, "test", questions, []).to_dict()


def control_score(name, train, questions):
    task = TASKS[name]()
    _, guesses = guess_without_video(task, train, questions)
    return task.question_scores(guesses, list(map(task.true_label, questions))).mean()


def test_an_unseen_answer_is_counted_and_wrong():
    config = GNNMConfig(id2label={0: "cat", 1: "dog"})
    questions = [question(number, answer) for number, answer in enumerate(["cat", "dog", "dog", "zebra"])]
    report = report_for(config, questions, [[2, 1], [0, 3], [1, 0], [1, 0]])
    assert (report["accuracy"], report["num_questions"]) == (2 / 4, 4)
    metric = Accuracy(keep_in_memory=True)
    result = metric.compute(predictions=["cat", "dog", "cat", "cat"], references=["cat", "dog", "dog", "zebra"])
    assert result.items() <= report.items()


def test_of_tied_choices_the_first_is_taken():
    questions = [question(0, "a", "abc"), question(1, "b", "abc"), question(2, "b", "ab"), question(3, "b", "abc")]
    report = report_for(GNNMConfig(task="multiple_choice"), questions, [[1, 1, 1], [1, 1, 0], [-9, -8], [0, 2, 2]])
    assert report["accuracy"] == 3 / 4
    result = Accuracy(keep_in_memory=True).compute(predictions=[0, 0, 1, 1], references=[0, 1, 1, 1])
    assert result.items() <= report.items()


@pytest.mark.parametrize(
    ("count_range", "errors", "convention"),
    [(None, [0, 2, 0, 2], "raw labels"), ([1, 10], [0, 1, 0, 0], "clamped to 1-10")],
)
def test_a_count_of_zero_under_each_convention(count_range, errors, convention):
    labels, counts = [0, 0, 3, 10], [-0.7, 1.6, 2.5, 12.2]
    questions = [question(number, label, video=number // 2) for number, label in enumerate(labels)]
    report = report_for(GNNMConfig(task="count", count_range=count_range), questions, [[count] for count in counts])
    assert report["mse"] == np.mean(np.square(errors))
    assert convention in report["count_convention"]
    result = CountError(keep_in_memory=True).compute(
        predictions=counts, references=labels, count_range=count_range, video_ids=["0", "0", "1", "1"]
    )
    assert result.items() <= report.items()


def test_an_interval_counts_videos_and_not_questions():
    marks = (np.arange(400) < 160).astype(float)
    alone = mean_by_video(marks, np.arange(400), (0, 1))
    assert alone.interval == pytest.approx((0.4 - 0.048, 0.4 + 0.048), abs=0.005)  # 1.96 * sqrt(0.4 * 0.6 / 400)
    assert mean_by_video(marks.repeat(10), np.arange(400).repeat(10), (0, 1)).interval == pytest.approx(alone.interval)
    assert mean_by_video(marks, ["one video"] * 400, (0, 1)).interval is None


def test_a_perfect_score_still_has_an_interval():
    assert mean_by_video(np.ones(20), np.arange(20) // 2, (0, 1)).interval == pytest.approx((0.6915, 1), abs=1e-4)
    assert mean_by_video(np.zeros(10), np.arange(10), (0, 1)).interval == pytest.approx((0, 0.3085), abs=1e-4)


def test_six_clips_get_honest_widths():
    scorer, answers = Scorer(OpenEnded(), list("aaaaaa"), range(6)), list("aaaaab")
    assert scorer.score(answers).interval == pytest.approx((0.359, 0.996), abs=0.02)  # the exact binomial's
    same = scorer.compare(answers, "the same answers", answers)
    assert same.difference.interval == pytest.approx((-0.459, 0.459), abs=1e-3) and same.within_noise


@pytest.mark.parametrize("videos", [3, 6, 20])
def test_small_samples_intervals_hold_the_truth_95_times_in_100(videos):
    chance = np.random.default_rng(0)
    ease = chance.beta(1.8, 0.2, (200, videos, 1))  # 0.9 on average
    trials = (chance.random((200, videos, 4)) < ease).reshape(200, -1).astype(float)
    intervals = [mean_by_video(marks, np.arange(videos).repeat(4), (0, 1)).interval for marks in trials]
    assert sum(low <= 0.9 <= high for low, high in intervals) >= 190


def test_evaluate_load_gives_the_metric_that_is_named(tmp_path):
    def load(name):
        return evaluate.load(metrics.__file__, name, keep_in_memory=True, cache_dir=tmp_path)

    assert load("mse").compute(predictions=[1.2, 5], references=[1, 2])["mse"] == 4.5
    assert load("accuracy").compute(predictions=[1, 5], references=[1, 2])["accuracy"] == 0.5
    with pytest.raises(ValueError, match='"accuracy" or "mse"'):
        load(None)


@seeded
@given(st.lists(st.tuples(st.integers(0, 5), st.booleans()), min_size=1, max_size=30), st.randoms())
def test_the_order_of_the_questions_moves_no_interval(rows, chance):
    def score():
        return mean_by_video(np.array([mark for _, mark in rows], float), [video for video, _ in rows], (0, 1))

    before = score()
    chance.shuffle(rows)
    assert score() == before


@seeded
@given(st.lists(st.integers(0, 6), min_size=1, max_size=30))
def test_every_question_is_swapped_to_another_video_whatever_the_order(videos):
    questions = [question(number, video=video) for number, video in enumerate(videos)]
    partners = swap_videos(questions)
    if len(set(videos)) == 1:
        assert partners is None
        return
    assert all(own.video_id != other.video_id for own, other in zip(questions, partners, strict=True))
    assert {other.video_id for other in partners} == {own.video_id for own in questions}
    assert swap_videos(questions[::-1]) == partners[::-1]


@pytest.mark.parametrize("task", ["multiple_choice", "open_ended", "count"])
def test_the_control_finds_answers_that_the_text_gives_away(task):
    def ask(number):
        choices = random.Random(number).sample("0123", 4) if task == "multiple_choice" else ()
        return question(number, str(number % 4), choices, text=f"How many are in box {number % 4}?")

    perfect = 0 if task == "count" else 1
    assert control_score(task, list(map(ask, range(200))), list(map(ask, range(200, 220)))) == perfect


def test_the_control_is_chosen_without_the_scored_answers():
    def ask(number, answer):
        return question(number, answer, random.Random(number).sample(["a", "a long one"], 2))

    train = [ask(number, "a long one") for number in range(50)]
    assert control_score("multiple_choice", train, [ask(number, "a") for number in range(50, 70)]) == 0
    assert control_score("multiple_choice", train[:1], train[:1]) == 1


@pytest.fixture(scope="module")
def tgif(real_data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tgif") / "table"
    run("prepare", "tgif-qa", real_data / "tgif-qa", "--out", folder)
    return folder


def test_tgif_action_needs_no_video_until_its_wrong_choices_are_redrawn(tgif):
    train, test = map(Table.open(tgif, "action").questions, ["train", "test"])
    assert control_score("multiple_choice", train, test) >= 0.89

    chance = random.Random(0)

    def redrawn(questions):
        answers = [row.answer for row in questions]
        for row in questions:
            choices = chance.choices(answers, k=5)
            choices[row.label] = row.answer
            yield replace(row, choices=choices)

    def without_the_question(questions):
        return [replace(row, question="?") for row in questions]

    train, test = list(redrawn(train)), list(redrawn(test))
    assert control_score("multiple_choice", train, test) < 0.28  # a dog's question still hints at a wagging tail
    assert control_score("multiple_choice", *map(without_the_question, (train, test))) == pytest.approx(0.2, abs=0.03)


@pytest.mark.parametrize(("count_range", "error"), [([1, 10], 5.63), (None, 6.92)])
def test_a_constant_three_on_tgif_count(tgif, count_range, error):
    questions = Table.open(tgif, "count").questions("test")
    report = report_for(GNNMConfig(task="count", count_range=count_range), questions, [[3]] * len(questions))
    assert (round(report["mse"], 2), report["num_questions"]) == (error, 3554)
