"""What a builder reads from raw files, before it is checked and written as a table."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from mmft_hf.datasets_scripts.records import Record, read_json_records
from mmft_hf.datasets_scripts.video_files import locate_videos
from mmft_hf.media.provenance import content_id
from mmft_hf.modeling.formats import Cue, TaskName
from mmft_hf.questions import Question

SPLITS = ("train", "validation", "test")


@dataclass(frozen=True)
class About:
    """What a table's card says of its source."""

    name: str
    title: str
    terms: str
    redistributable: bool | None = None


@dataclass(slots=True)
class VideoSource:
    """A video's row to be. Its words are read only while the row is written, so they never all lie in memory."""

    asked_at: str
    path: str = ""  # relative to the video root; where the file is expected, if it is not there
    found: bool = False
    content: str | None = None  # equal for copies
    subtitles: Callable[[], list[Cue]] | None = None
    subtitle_file: Path | None = None  # where a column or a folder of their own gave them
    concepts: Callable[[], list[Cue]] | None = None
    has_words: bool = False  # whether its subtitles held any, once they have been read
    lacks: str | None = None  # something that other videos have, and this one should


@dataclass
class Config:
    """The questions of one task, by split and id."""

    task: TaskName
    official_rows: Mapping[str, Sequence[int]] = field(default_factory=dict)
    splits: dict[str, dict[str, Question]] = field(default_factory=dict)
    model_labelled: set[tuple[str, str]] = field(default_factory=set)  # by split and id


@dataclass
class Release:
    """A builder's result. `sources` are the files that "questions", "subtitles" and "concepts" are read from."""

    about: About
    configs: dict[str, Config]
    videos: dict[str, VideoSource] = field(default_factory=dict)
    video_root: Path | None = None
    sources: defaultdict[str, list[Path]] = field(default_factory=lambda: defaultdict(list))
    follows_sidecars: bool = False
    subtitle_folder: Path | None = None

    def add(self, record: Record, question: Question, split: str, config: str = "default") -> None:
        questions = self.configs[config].splits.setdefault(split, {})
        if questions.setdefault(question.id, question) is not question:
            raise record.error(f"an earlier question of this split also has the id {question.id!r}.")
        if question.video_id not in self.videos:
            self.videos[question.video_id] = VideoSource(asked_at=record.place)

    def read_questions[Key](
        self, raw: Path, names: Mapping[Key, str], read: Callable[[Path], Iterable[Record]] = read_json_records
    ) -> Iterator[tuple[Key, Record]]:
        """The rows of those of the question files that are there, each with its file's key in `names`."""
        paths = {key: path for key, name in names.items() if (path := find_in_release(raw, name))}
        if not paths:
            raise ValueError(f"{raw} has none of the release's question files: {', '.join(names.values())}.")
        self.sources["questions"] += paths.values()
        for key, path in paths.items():
            record = None
            for record in read(path):
                yield key, record
            if record is None:
                raise ValueError(f"{path} holds no questions.")

    def find_videos(self, root: Path, names: Callable[[str], Sequence[str]]) -> None:
        """Look for every video under the names that `names` gives for its id. Once some are there, all should be."""
        known = {video_id: names(video_id) for video_id in self.videos}
        paths = locate_videos(root, known)
        self.video_root = root.resolve()
        for video_id, video in self.videos.items():
            video.found = video_id in paths
            video.path = paths[video_id].relative_to(self.video_root).as_posix() if video.found else known[video_id][0]
            video.content = content_id(paths.get(video_id))
            if paths and not video.found:
                video.lacks = f"no video {root / video.path}"


def first_word(question: str) -> str:
    """The type of a question that comes without one."""
    word = re.search(r"\w+", question)
    return word[0].lower() if word else ""


def find_in_release(raw: Path, name: str) -> Path | None:
    """A file or folder of a release, in `raw` or in a folder that one of its archives unpacked to."""
    if not raw.is_dir():
        raise ValueError(f"{raw} is not a folder. Give the folder that holds the release's unpacked files.")
    return raw / name if (raw / name).exists() else min(raw.glob(f"*/{name}"), default=None)
