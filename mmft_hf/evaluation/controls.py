"""What a score is worth: simple guessers that see no video, a linear probe, and a swap of the videos."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import lru_cache, partial
from itertools import chain
from typing import Any

from mmft_hf.data.inputs import VideoInputs
from mmft_hf.modeling.priors import text_key
from mmft_hf.priors.probe import Probe, Regression, mean_features, recurring
from mmft_hf.questions import Question, in_hash_order
from mmft_hf.tasks import Count, Label, MultipleChoice, OpenEnded, Task

Labelled = Sequence[tuple[Question, Label]]
Guesser = Callable[[Question], Label]

_HELD_OUT_SHARE, _MOST_HELD_OUT_VIDEOS = 0.2, 2000
_MOST_TRIAL_QUESTIONS = 50_000  # enough to tell the guessers apart
_MOST_PROBE_VIDEOS = 4096
_FRAME_INPUTS = ("appearance", "vqa_tokens")
_WORD = re.compile(r"\w+")


def guess_without_video(
    task: Task, known: Sequence[Question], questions: Sequence[Question]
) -> tuple[str, list[Label]]:
    """The name and the answers of the guesser that does best on held-out training videos, fitted on all of `known`."""
    train = [(question, task.true_label(question)) for question in known]
    videos = in_hash_order({question.video_id for question, _ in train})
    held = set(videos[: min(math.ceil(_HELD_OUT_SHARE * len(videos)), _MOST_HELD_OUT_VIDEOS)])
    held_out, truth = zip(*(pair for pair in train if pair[0].video_id in held), strict=True)
    rest = [pair for pair in train if pair[0].video_id not in held] or train
    rest = rest[:: math.ceil(len(rest) / _MOST_TRIAL_QUESTIONS)]
    guessers = _GUESSERS[task.name]

    def merit(name: str) -> float:
        score = task.question_scores(list(map(guessers[name](rest), held_out)), truth).mean()
        return score if task.greater_is_better else -score

    best = max(guessers, key=merit)
    guesses = list(map(guessers[best](train), questions))
    _words.cache_clear()
    return best, guesses


def probe_answers(
    task: Task, train: Sequence[Question], questions: Sequence[Question], inputs: VideoInputs, guesses: list[Label]
) -> list[Label] | None:
    """A linear probe's answers, if the model has frame features and most questions recur. The rest keep `guesses`."""
    name = next((it for it in _FRAME_INPUTS if any(kind.name == it for kind in inputs.kinds)), None)
    if task.name not in Probe.tasks or not name or not inputs.table.videos.paths:
        return None
    asked = defaultdict(list)
    for row, question in enumerate(questions):
        asked[text_key(question.question)].append(row)
    known = {key: [train[place] for place in places] for key, places in recurring(train).items() if key in asked}
    if 2 * sum(len(asked[key]) for key in known) < len(questions):
        return None
    options: dict[str, Any] = {"use_time_spans": inputs.use_time_spans, "store": inputs.store.folder}
    known = {key: own[:: math.ceil(len(own) / _MOST_PROBE_VIDEOS)] for key, own in known.items()}
    features = VideoInputs(inputs.table, inputs.spec, [name], **options)
    features.add(chain(questions, *known.values()), skip_missing=True)
    answers = list(guesses)
    for key, listed in known.items():
        if not (own := [question for question in listed if question in features]):
            return None
        probe = Regression.fit(mean_features([features[it][name] for it in own]), [str(it.answer) for it in own])
        for row in (row for row in asked[key] if questions[row] in features):
            [scores] = probe.scores(mean_features([features[questions[row]][name]])).tolist()
            score_of = defaultdict(lambda: -math.inf, zip(probe.answers, scores, strict=True))
            choices = questions[row].choices
            answers[row] = (
                _best_choice(score_of[it] for it in choices) if choices else probe.answers[_best_choice(scores)]
            )
    return answers


def swap_videos(questions: Sequence[Question]) -> list[Question] | None:
    """Each question, asked about another one's video and span. None if there is only one video."""
    by_video = defaultdict(list)
    for question in sorted(questions, key=lambda question: question.id):
        by_video[question.video_id].append(question)
    if len(by_video) < 2:
        return None
    ring = [by_video[video] for video in in_hash_order(by_video)]
    partners = {
        question.id: others[place % len(others)]
        for own, others in zip(ring, ring[1:] + ring[:1], strict=True)
        for place, question in enumerate(own)
    }
    pairs = ((question, partners[question.id]) for question in questions)
    return [question.about(other.start, other.end, other.video_id) for question, other in pairs]


@lru_cache(maxsize=2**20)
def _words(text: str) -> tuple[str, ...]:
    return tuple(_WORD.findall(text.lower()))


def _best_choice(scores: Iterable[float]) -> int:
    return max(enumerate(scores), key=lambda pair: pair[1])[0]


def _by_length(sign: int, train: Labelled) -> Guesser:
    return lambda question: _best_choice(sign * len(choice) for choice in question.choices)


def _by_position(train: Labelled) -> Guesser:
    right = Counter(label for _, label in train)
    return lambda question: _best_choice(right[index] for index in range(len(question.choices)))


def _by_record(features: Callable[[Question, str], Sequence[Hashable]], train: Labelled) -> Guesser:
    """The choice whose features were right most often, of the times that they were offered."""
    offered = Counter(it for question, _ in train for choice in question.choices for it in features(question, choice))
    right = Counter(it for question, label in train for it in features(question, question.choices[int(label)]))
    base = len(train) / sum(len(question.choices) for question, _ in train)

    def lift(question: Question, choice: str) -> float:
        return sum(math.log((right[it] / base + 5) / (offered[it] + 5)) for it in features(question, choice))

    return lambda question: _best_choice(lift(question, choice) for choice in question.choices)


def _by_company(train: Labelled) -> Guesser:
    """Naive Bayes on the choices' first words: P(right word) times each P(other word | right word)."""
    right: Counter[tuple[str, ...]] = Counter()
    beside: Counter[tuple[tuple[str, ...], tuple[str, ...]]] = Counter()
    for question, label in train:
        words = [_words(choice)[:1] for choice in question.choices]
        right[word := words.pop(int(label))] += 1
        beside.update((word, other) for other in words)
    others_each, vocabulary = beside.total() / len(train), len({other for _, other in beside})

    def likelihood(word: tuple[str, ...], others: list[tuple[str, ...]]) -> float:
        total = others_each * right[word] + 0.1 * vocabulary
        return math.log(right[word] + 0.1) + sum(math.log((beside[word, other] + 0.1) / total) for other in others)

    def guess(question: Question) -> int:
        words = [_words(choice)[:1] for choice in question.choices]
        return _best_choice(likelihood(word, words[:index] + words[index + 1 :]) for index, word in enumerate(words))

    return guess


def _by_opening(typical: Callable[[list], Label], lengths: Sequence[int | None], train: Labelled) -> Guesser:
    """The typical answer to questions that begin with the same words, for the first of `lengths` that was seen."""
    seen = defaultdict(list)
    for question, answer in train:
        for length in lengths:
            seen[length, _words(question.question)[:length]].append(answer)
    answer_for = lru_cache(maxsize=None)(lambda key: typical(seen[key]))

    def guess(question: Question) -> Label:
        keys = ((length, _words(question.question)[:length]) for length in lengths)
        return answer_for(next(key for key in keys if key in seen))

    return guess


def _opening_guessers(name: str, typical: Callable[[list], Label]) -> dict[str, Callable[[Labelled], Guesser]]:
    openings: dict[str, list[int | None]] = {
        "": [0],
        " for the question's first word": [1, 0],
        " for the question's first three words": [3, 2, 1, 0],
        " for the same question": [None, 3, 2, 1, 0],
    }
    return {name + given: partial(_by_opening, typical, lengths) for given, lengths in openings.items()}


_GUESSERS: dict[str, dict[str, Callable[[Labelled], Guesser]]] = {  # of equals, the first is taken
    MultipleChoice.name: {
        "the commonest position": _by_position,
        "the longest choice": partial(_by_length, 1),
        "the shortest choice": partial(_by_length, -1),
        "the choice that is most often right": partial(_by_record, lambda _, choice: [choice]),
        "the choice that is most often right for the same question": partial(
            _by_record, lambda question, choice: [(question.question, choice)]
        ),
        "the choice whose words are most often right": partial(_by_record, lambda _, choice: _words(choice)),
        "naive Bayes on which choices appear together": _by_company,
    },
    OpenEnded.name: _opening_guessers("the commonest answer", lambda answers: Counter(answers).most_common(1)[0][0]),
    Count.name: _opening_guessers("the mean count", lambda counts: math.floor(sum(counts) / len(counts) + 0.5)),
}
