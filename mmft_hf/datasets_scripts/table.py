"""The question table: the one form in which every benchmark, and a user's own data, reaches the models."""

import bisect
import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import pyarrow as pa
import pyarrow.parquet as pq

from mmft_hf.datasets_scripts.local_files import LOCAL_FILE, LocalFiles
from mmft_hf.datasets_scripts.video_files import find_subtitles_in, locate_videos
from mmft_hf.files import read_json
from mmft_hf.media.provenance import content_id
from mmft_hf.modeling.formats import Cue, TaskName, check_format_version
from mmft_hf.questions import Question

FORMAT_VERSION = 1
CARD_FILE = "README.md"
INFO_FILE = "table.json"
VIDEOS_FILE = "videos/train.parquet"
CUSTOM = "custom"  # the name of any table that is not a benchmark's
WORDS = ("subtitles", "concepts")

QUESTION_SCHEMA = pa.schema(
    dict.fromkeys(["id", "video_id", "group", "question", "question_type"], pa.string())
    | {"choices": pa.list_(pa.string()), "answer": pa.string(), "label": pa.int64()}
    | {"start": pa.float64(), "end": pa.float64()}
)
CUES = pa.list_(pa.struct({"start": pa.float64(), "end": pa.float64(), "text": pa.string()}))
VIDEO_SCHEMA = pa.schema({"video_id": pa.string(), "path": pa.string(), "subtitles": CUES, "concepts": CUES})


def split_file(config: str, split: str) -> str:
    return f"{config}/{split}.parquet"


def split_files(info: dict[str, Any]) -> list[str]:
    """Those of all the configs in a table's `INFO_FILE`."""
    return [split_file(name, split) for name, config in info["configs"].items() for split in config["splits"]]


@dataclass(frozen=True, slots=True)
class Video:
    """A video's file or folder of frames, and its words. None did not come with the data; `[]` came, and is empty."""

    video_id: str
    path: Path | None
    subtitles: list[Cue] | None
    concepts: list[Cue] | None


class Videos(Mapping[str, Video]):
    """Videos by id. Words stay on disk until they are asked for, since TVQA's concepts alone are a gigabyte."""

    def __init__(self, file: Path, root: Path | None, wanted: set[str]) -> None:
        self._file = file
        self._metadata = pq.read_metadata(file)
        sizes = (self._metadata.row_group(group).num_rows for group in range(self._metadata.num_row_groups))
        self._group_starts = [0, *itertools.accumulate(sizes)]
        self._last_groups: dict[str, tuple[int, pa.ChunkedArray]] = {}
        ids, paths = pq.ParquetFile(file).read(["video_id", "path"]).to_pydict().values()
        self.rows = {video_id: row for row, video_id in enumerate(ids) if video_id in wanted}
        self.relative_paths = {video_id: paths[row] for video_id, row in self.rows.items()}
        self.paths = locate_videos(root, {video_id: [path] for video_id, path in self.relative_paths.items()})

    def __getitem__(self, video_id: str) -> Video:
        words = (self.words(video_id, kind).as_py() for kind in WORDS)
        return Video(video_id, self.paths.get(video_id), *words)

    def words(self, video_id: str, kind: str) -> pa.Scalar:
        """A video's "subtitles" or "concepts" as Arrow holds them. They are quickest read in the videos' order."""
        row = self.rows[video_id]
        group = bisect.bisect(self._group_starts, row) - 1
        last_group, column = self._last_groups.get(kind, (-1, None))
        if group != last_group:
            with pq.ParquetFile(self._file, metadata=self._metadata, pre_buffer=False) as file:
                column = file.read_row_group(group, [kind], use_threads=False)[kind]
            self._last_groups[kind] = group, column
        return column[row - self._group_starts[group]]

    def __contains__(self, video_id: object) -> bool:
        return video_id in self.rows

    def __iter__(self) -> Iterator[str]:
        return iter(self.rows)

    def __len__(self) -> int:
        return len(self.rows)


class Table:
    """One config of a folder that `prepare` wrote. `Table.open` gives one, and it passes as that folder's path.

    ```python
    table = Table.open("data/tgif-qa", config="action")
    question = table.questions("test")[0]
    table.videos[question.video_id].path
    ```

    Attributes:
        name: The builder that wrote it, such as "tvqa" or "custom".
        redistributable: False where the terms forbid passing the data on, None where they are unknown.
        fingerprint: A hash of this config's questions and of the videos' rows.
        default_store: Where its features go. It is outside `folder`, so preparing again keeps them.
    """

    def __init__(
        self, source: str, folder: Path, default_store: Path, config: str | None, videos: str | Path | None
    ) -> None:
        if not (folder / INFO_FILE).is_file():
            raise ValueError(f"{source} is not a question table: it has no {INFO_FILE}. Run `mmft-hf prepare` on it.")
        self._info = read_json(folder / INFO_FILE)
        check_format_version(f"The table {source}", self._info["format_version"], FORMAT_VERSION)
        self.configs: list[str] = list(self._info["configs"])
        if config is None and len(self.configs) == 1:
            config = self.configs[0]
        if config is None or config not in self.configs:
            problem = f"has no config {config!r}" if config else "has several configs"
            raise ValueError(f"{source} {problem}. Pass --config with one of: {', '.join(self.configs)}.")
        if videos is not None and not Path(videos).is_dir():
            raise ValueError(f"--videos {videos} is not a folder.")

        self.source, self.folder, self.default_store, self.config = source, folder, default_store, config
        self.local = LocalFiles.read(folder)
        self._given_root = None if videos is None else Path(videos).resolve()
        self.name: str = self._info["name"]
        self.redistributable: bool | None = self._info["redistributable"]
        self.task: TaskName = self._info["configs"][config]["task"]
        self.fingerprint: str = self._info["configs"][config]["fingerprint"]
        self._splits: dict[str, dict[str, Any]] = self._info["configs"][config]["splits"]
        self.splits = list(self._splits)

    @classmethod
    def open(cls, source: str | Path, config: str | None = None, videos: str | Path | None = None) -> Self:
        """Open a folder or a Hub data set. `videos` overrides the video root that `prepare` recorded."""
        if Path(source).exists():
            folder = Path(source).resolve()
            return cls(str(source), folder, folder.with_name(f"{folder.name}.store"), config, videos)

        from huggingface_hub import cached_assets_path, errors, hf_hub_download, snapshot_download

        try:
            hf_hub_download(str(source), INFO_FILE, repo_type="dataset")  # before fetching all of some other data set
            patterns = [CARD_FILE, INFO_FILE, "*.parquet"]
            folder = Path(snapshot_download(str(source), repo_type="dataset", allow_patterns=patterns))
        except (errors.HFValidationError, errors.HfHubHTTPError, errors.LocalEntryNotFoundError) as error:
            raise ValueError(
                f"{source} is neither a folder nor a table that you can reach on the Hub. `mmft-hf prepare` makes one."
            ) from error
        return cls(str(source), folder, cached_assets_path("mmft_hf", str(source), "stores") / "store", config, videos)

    @classmethod
    def open_any_config(cls, folder: Path) -> Self:
        """For what all of a folder's configs have in common."""
        return cls.open(folder, next(iter(read_json(folder / INFO_FILE)["configs"])))

    def __fspath__(self) -> str:
        return str(self.folder)

    @property
    def identity(self) -> dict[str, str]:
        """How a run's records name this table."""
        return {"name": self.name, "config": self.config, "fingerprint": self.fingerprint}

    def resolve_split(self, split: str) -> str:
        """The table's name for a split, which is "validation" for "val"."""
        name = "validation" if split == "val" else split
        if name not in self._splits:
            raise ValueError(f"{self.source} has no split {split!r}. It has: {', '.join(self.splits)}.")
        return name

    def _read(self, split: str, columns: list[str]) -> list[list[Any]]:
        with pq.ParquetFile(self.folder / split_file(self.config, self.resolve_split(split))) as file:
            return [column.to_pylist() for column in file.read(columns).columns]

    def questions(self, split: str) -> list[Question]:
        return list(map(Question, *self._read(split, QUESTION_SCHEMA.names), strict=True))

    @cached_property
    def video_root(self) -> Path | None:
        if self._given_root:
            return self._given_root
        with pq.ParquetFile(self.folder / VIDEOS_FILE) as file:
            return self.local.video_root(file.read(["path"])["path"].to_pylist())

    @cached_property
    def videos(self) -> Videos:
        """The videos that this config asks about."""
        wanted = {video_id for split in self.splits for video_id in self._read(split, ["video_id"])[0]}
        return Videos(self.folder / VIDEOS_FILE, self.video_root, wanted)

    @property
    def hub_id(self) -> str | None:
        return None if (self.folder / LOCAL_FILE).exists() or Path(self.source).exists() else self.source

    def current_subtitles(self, video_id: str) -> Path | None:
        """A video's subtitle file, which need not have the video beside it, unless the table's words come first."""
        if named := self.local.subtitle_files.get(video_id):
            return file if (file := (self.folder / named).resolve()).is_file() else None
        follows_sidecars = self.name == CUSTOM and self.local.follows_sidecars
        if not self.video_root or (not follows_sidecars and self.videos.words(video_id, "subtitles").is_valid):
            return None
        folder = self.folder / self.local.subtitle_folder if self.local.subtitle_folder else None
        relative_path = self.videos.relative_paths[video_id]
        video = self.videos.paths.get(video_id) or self.video_root / relative_path
        return find_subtitles_in(folder, relative_path, video)

    def content_of(self, video_id: str) -> str | None:
        """What a video has in common with its copies: from its file, or else as `prepare` saw it."""
        return content_id(self.videos.paths.get(video_id)) or self.local.contents.get(video_id)

    @cached_property
    def has_spans(self) -> bool:
        return any(start is not None for split in self.splits for start in self._read(split, ["start"])[0])

    @property
    def provides(self) -> set[str]:
        """Which of "subtitles", "concepts" and "videos" any video has."""
        return {*self._info["words"], *(["videos"] if self.videos.paths else [])}

    def coverage(self, split: str) -> float:
        """The share of the raw split's rows that were kept: below 1 after `prepare --skip-missing`."""
        counts = self._splits[self.resolve_split(split)]
        return counts["rows"] / counts["raw_rows"]

    def model_labelled(self, split: str) -> int:
        """How many of a split's answers are a model's that nobody changed."""
        return self._splits.get(split, {}).get("model_labelled", 0)

    def is_official(self, split: str) -> bool:
        """Whether this is a benchmark's whole split, judged by its number of rows."""
        return self._splits[self.resolve_split(split)]["official"]

    def public_files(self) -> list[Path]:
        """The files under `folder` that a push may send, for all configs. None holds a path of this machine."""
        return [self.folder / name for name in (CARD_FILE, INFO_FILE, VIDEOS_FILE, *split_files(self._info))]
