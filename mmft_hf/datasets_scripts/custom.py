"""A user's own table of questions."""

import logging
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, get_args

from mmft_hf.datasets_scripts.custom_cells import is_range, read_spans
from mmft_hf.datasets_scripts.custom_choices import choices_in_question, read_choices, read_labels
from mmft_hf.datasets_scripts.custom_columns import ColumnFinder, Columns, match_columns
from mmft_hf.datasets_scripts.custom_parts import Part, question_id
from mmft_hf.datasets_scripts.custom_sources import is_saved_dataset, read_parts
from mmft_hf.datasets_scripts.custom_splits import assign_splits
from mmft_hf.datasets_scripts.custom_videos import find_all_subtitles, named_subtitles, video_names
from mmft_hf.datasets_scripts.known_releases import KnownRelease, known_release, released_folder
from mmft_hf.datasets_scripts.records import Record, as_integer, as_text
from mmft_hf.datasets_scripts.release import About, Config, Release, first_word
from mmft_hf.datasets_scripts.spellings import answer_key, in_one_spelling
from mmft_hf.datasets_scripts.table import CUSTOM
from mmft_hf.datasets_scripts.unused_columns import check_no_choices, check_roles, unused_columns
from mmft_hf.datasets_scripts.video_files import locate_videos
from mmft_hf.media.provenance import content_id
from mmft_hf.media.subtitles import SUFFIXES, read_subtitles
from mmft_hf.modeling.formats import TaskName
from mmft_hf.questions import Question

logger = logging.getLogger(__name__)


class _Texts(NamedTuple):
    """What each row asks and answers."""

    task: TaskName
    questions: list[str]
    choices: list[list[str]]
    answers: list[str | None]
    labels: list[int | None]
    by_model: list[bool]


def read(
    raw: Any,
    videos: Path | None = None,
    *,
    subtitles: str | Path | None = None,
    columns: Mapping[str, str] | None = None,
    task: TaskName | None = None,
    answer_format: str | None = None,
    keep_spellings: bool = False,
    time_unit: str | None = None,
    split: str | None = None,
    hub_config: str | None = None,
    question: str | None = None,
    undivided: str | None = None,
) -> Release:
    """Read a file, a folder of tables or of classes, a data set on disk or on the Hub, or a table in memory.

    Args:
        subtitles: The folder of subtitle files, if they are not beside the videos.
        columns: Column names by role, for those that are not matched by themselves: `{"video": "Clip file"}`.
        task: Needed where all answers are integers or letters.
        answer_format: "text", "letter", "index0" or "index1". Needed where more than one fits all answers.
        keep_spellings: Merge only those open-ended answers that differ in letter case.
        time_unit: "s", "ms" or "min", for times that are plain numbers.
        split: One split to put all rows in.
        hub_config: Which config of a Hub data set to read.
        question: What to ask of clips in folders by class, or of rows without a question.
        undivided: The split for rows that name none, which are otherwise divided by video.
    """
    if subtitles and not Path(subtitles).is_dir():
        raise ValueError(f"--subtitles {subtitles} is not a folder.")
    finder = ColumnFinder(columns or {})
    source, title, beside = _origin(raw)
    parts, known = _as_released(read_parts(raw, finder, hub_config, question), source)
    are_classes = parts[0].are_classes
    if question and not are_classes:
        parts = [_asking(part, question, finder) for part in parts]
    records = [record for part in parts for record in part.records]
    matched = _match(parts, finder, known, source)
    roles = matched.roles
    unused = unused_columns(records, matched)
    check_roles(records, matched, unused, finder, source)
    if "model_answer" in roles:
        records = list(map(_unescaped, records))

    task = task or ("open_ended" if are_classes else None)
    texts = _read_texts(records, matched, task, answer_format or known.answer_format, source)
    if texts.task == "open_ended":
        if not (task or "choices" in finder.given or "model_answer" in roles):
            check_no_choices(texts.answers, unused, source)
        only_case = keep_spellings or known.keeps_spellings or are_classes
        texts = texts._replace(answers=in_one_spelling(texts.answers, texts.questions, only_case))
    spans = read_spans(records, roles, time_unit)

    root, names = video_names(parts, roles["video"], videos, released_folder(known.videos, beside) or beside)
    paths = locate_videos(root, {name: [name] for name in names})
    relative = {name: path.relative_to(root).as_posix() for name, path in paths.items()}
    video_ids = [relative.get(name, name) for name in names]
    folder = Path(subtitles).resolve() if subtitles else released_folder(known.subtitles, beside)
    places = [*filter(None, [folder]), beside.resolve(), root]
    named = named_subtitles(records, roles["subtitles"], video_ids, places) if "subtitles" in roles else {}
    files = find_all_subtitles({video_id: root / video_id for video_id in video_ids}, named, folder)
    contents = {video_id: content_id(root / video_id) or content_id(file) for video_id, file in files.items()}

    named_splits = _named_splits(parts, split, "split" in roles, finder)
    if "split" not in roles:
        named_splits = [name or (undivided if any(texts.answers) else "test") for name in named_splits]
    classes = dict(zip(video_ids, texts.answers, strict=True)) if are_classes else {}
    splits = assign_splits(records, roles.get("split"), named_splits, video_ids, contents, classes)
    ids = _ids(records, roles.get("id"), splits, names)

    about = About(CUSTOM, title, "Its terms are not recorded.")
    release = Release(about, {"default": Config(texts.task)}, follows_sidecars=True, subtitle_folder=folder)
    release.sources["questions"] = [file for part in parts for file in part.files]
    for row, record in enumerate(records):
        asked = Question(
            id=ids[row],
            video_id=video_ids[row],
            group=record.optional(roles.get("group")),
            question=texts.questions[row],
            question_type=record.optional(roles.get("question_type")) or first_word(texts.questions[row]),
            choices=texts.choices[row] if texts.task == "multiple_choice" else [],
            answer=texts.answers[row],
            label=texts.labels[row] if texts.task == "multiple_choice" else None,
            start=spans[row][0],
            end=spans[row][1],
        )
        release.add(record, asked, splits[row])
        if texts.by_model[row]:
            release.configs["default"].model_labelled.add((splits[row], asked.id))
    release.find_videos(root, lambda video_id: [video_id])
    for video_id, video in release.videos.items():
        video.content = contents[video_id]
        if (file := files[video_id]) and file.is_file():
            video.subtitles = partial(read_subtitles, file)
            video.subtitle_file = file if folder or video_id in named else None
        elif file:
            video.lacks = f"no subtitle file {file}"
    return release


def _origin(raw: Any) -> tuple[str, str, Path]:
    """How messages name the source, the card's title, and the folder from which its paths lead."""
    if not isinstance(raw, Path):
        return "the table", "Questions", Path()
    return str(raw), raw.resolve().stem, raw if raw.is_dir() and not is_saved_dataset(raw) else raw.parent


def _as_released(parts: Sequence[Part], source: str) -> tuple[list[Part], KnownRelease]:
    """The parts that have rows, and the benchmark that they are known to be from."""
    if not (parts := [part for part in parts if part.records]):
        raise ValueError(f"There are no questions in {source}.")
    known = known_release(parts[0].records[0])
    if known.name:
        logger.info("This has the layout of %s.", known.name)
    return [replace(part, records=list(filter(None, map(known.adapt, part.records)))) for part in parts], known


def _asking(part: Part, question: str, finder: ColumnFinder) -> Part:
    if column := finder.find("question", part.header):
        raise ValueError(f"--question is for folders by class or rows without one, and {part.name} has {column!r}.")
    return replace(part, records=[Record(it.place, {**it.cells, "question": question}) for it in part.records])


def _match(parts: Sequence[Part], finder: ColumnFinder, known: KnownRelease, source: str) -> Columns:
    """A span or subtitles are taken by their cells too, since a `timestamp` may be a date and `captions` prose."""
    header = list(dict.fromkeys(name for part in parts for name in part.header))
    defaults = {role: name for role, name in known.columns.items() if name in header}
    if known.name and all(part.split == "test" for part in parts) and not finder.find("answer", header):
        defaults["answer"] = ""
    for role, fits in (("span", is_range), ("subtitles", lambda cell: cell.lower().endswith(SUFFIXES))):
        cells = {name: (it.cells.get(name) for part in parts for it in part.records) for name in header}
        fitting = (name for name in finder.find_all(role, header) if any(fits(as_text(it)) for it in cells[name]))
        defaults[role] = next(fitting, "")
    if finder.find("start", header) or finder.find("end", header) or finder.given.keys() & {"start", "end"}:
        defaults["span"] = ""
    matched = match_columns(header, {**defaults, **finder.given}, source)
    logger.info("Columns: %s", matched)
    return matched


def _read_texts(
    records: Sequence[Record], columns: Columns, task: TaskName | None, answer_format: str | None, source: str
) -> _Texts:
    roles = columns.roles
    questions = [unicodedata.normalize("NFC", record.text(roles["question"])) for record in records]
    suggested = [record.optional(roles.get("model_answer")) for record in records]
    fallback = "prediction" if "model_answer" in roles else None  # where `evaluate --predictions` put the answers
    answers = [record.optional(roles.get("answer")) or record.optional(fallback) for record in records]
    by_model = [bool(own) and own == answer for own, answer in zip(suggested, answers, strict=True)]
    if any(suggested) and not task and not columns.choices:  # a model's "2" does not make a table one of counts
        task = "open_ended"
    choices = [read_choices(record, columns.choices) if columns.choices else [] for record in records]
    if not columns.choices and task in (None, "multiple_choice"):
        prompts = [prompt for question in questions if (prompt := choices_in_question(question))]
        if len(prompts) == len(questions):
            questions, choices = [question for question, _ in prompts], [among for _, among in prompts]
    labels: list[int | None] = [None] * len(records)
    if any(choices):
        labels = read_labels(records, answers, choices, answer_format)
        answers = [None if label is None else among[label] for label, among in zip(labels, choices, strict=True)]
    task = _task(task, answers, any(choices), source)
    if task == "count":
        answers = [_count(record, answer) for record, answer in zip(records, answers, strict=True)]
    return _Texts(task, questions, choices, answers, labels, by_model)


def _task(task: TaskName | None, answers: Sequence[str | None], has_choices: bool, source: str) -> TaskName:
    if task not in (None, *get_args(TaskName)):
        raise ValueError(f"There is no task {task!r}. Choose from: {', '.join(get_args(TaskName))}.")
    if task == "multiple_choice" and not has_choices:
        raise ValueError(f"{source} has no columns of choices. Pass --column choices=NAME,NAME,...")
    if task or has_choices:
        return task or "multiple_choice"
    if any(answers) and all(as_integer(answer) is not None for answer in answers if answer):
        raise ValueError(
            f"All answers in {source} are integers. Pass --task count if they are amounts, --task open_ended if they "
            "are classes, or --column choices=NAME,NAME,... if they point at choices."
        )
    return "open_ended"


def _unescaped(record: Record) -> Record:
    """Without the apostrophes with which this package keeps a spreadsheet from running text as a formula."""
    cells = {key: re.sub(r"^'(?=\s*[-=+@])", "", it) if isinstance(it, str) else it for key, it in record.cells.items()}
    return Record(record.place, cells)


def _count(record: Record, answer: str | None) -> str | None:
    if answer and answer_key(answer).isdigit():
        answer = answer_key(answer)
    return answer and str(Record(record.place, {"answer": answer}).integer("answer"))


def _named_splits(parts: Sequence[Part], split: str | None, has_column: bool, finder: ColumnFinder) -> list[str | None]:
    """Each row's split by the option or its file's name. A lone file's name gives way to a column, or to `split=`."""
    if not split and len(parts) == 1 and parts[0].split:
        if has_column or finder.given.get("split") == "":
            return [None] * len(parts[0].records)
        logger.info(
            "By its name, %s is the %s split. Pass --column split= to divide it.", parts[0].name, parts[0].split
        )
    return [split or part.split for part in parts for _ in part.records]


def _ids(records: Sequence[Record], column: str | None, splits: Sequence[str], names: Sequence[str]) -> list[str]:
    """The user's ids, each after its video's name if they repeat between videos; without any, the rows' numbers."""
    if column is None:
        return [str(number) for number in range(1, len(records) + 1)]
    ids = [question_id(record, column) for record in records]
    if len(set(zip(splits, ids, strict=True))) == len(ids):
        return ids
    return [f"{name}_{own}" for name, own in zip(names, ids, strict=True)]
