"""Writes a release as Parquet files and a card: a folder that `load_dataset` reads and the Hub takes as it is."""

import hashlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
import yaml
from tqdm import tqdm

from mmft_hf.datasets_scripts import table
from mmft_hf.datasets_scripts.local_files import LocalFiles
from mmft_hf.datasets_scripts.release import SPLITS, About, Config, Release, VideoSource
from mmft_hf.files import file_hash, read_text, write_json, write_text

CUES_PER_ROW_GROUP = 2_000  # looking one video up decodes its whole group
_MAX_CARD_BYTES = 2**24

CARD = """\
---
{metadata}---

# {about.title}

Questions about videos, as a table that `mmft-hf prepare {about.name}` wrote. {about.terms}

| config | task | split | questions | in the source |
|---|---|---|---|---|
{rows}

A question has an `id`, a `video_id`, a `group`, its `question` and `question_type`, its `choices`, the `answer` as text
and as the choice's index (`label`), and a span from `start` to `end` in seconds. The config `videos` gives each video's
relative `path`, and any `subtitles` and `concepts` as timed cues. {ending}"""
_ENDING = "The video files are not included."
_INVITATION = (
    "\n\n<!-- Your notes below, and any metadata that you add above, are kept when this is prepared again. -->\n"
)


def write_table(release: Release, videos: Mapping[str, VideoSource], folder: Path, earlier_card: Path | None) -> None:
    """Fill an empty folder with `videos` and the questions about them. What was added to `earlier_card` is kept."""
    videos_hash = _write_videos(videos, folder / table.VIDEOS_FILE)
    configs = {name: _write_config(name, config, videos, folder) for name, config in release.configs.items()}
    configs = {name: config for name, config in configs.items() if config["splits"]}
    for name, config in configs.items():
        hashes = [split + _hash(folder / table.split_file(name, split)) for split in config["splits"]]
        config["fingerprint"] = hashlib.sha256(repr([config["task"], videos_hash, hashes]).encode()).hexdigest()[:16]
    info = {
        "format_version": table.FORMAT_VERSION,
        "name": release.about.name,
        "redistributable": release.about.redistributable,
        "words": [kind for kind in table.WORDS if any(getattr(v, kind) for v in videos.values())],
        "configs": configs,
    }
    write_json(folder / table.INFO_FILE, info)
    contents = {video_id: video.content for video_id, video in videos.items() if video.content}
    local = LocalFiles(folder, contents=contents, follows_sidecars=release.follows_sidecars)
    subtitle_files = {video_id: video.subtitle_file for video_id, video in videos.items() if video.subtitle_file}
    local.follow_subtitles(subtitle_files, release.subtitle_folder)
    local.write(release.video_root, release.sources)
    write_text(folder / table.CARD_FILE, _card(release.about, configs, videos_hash, earlier_card))


def _hash(path: Path) -> str:
    return file_hash(path)[:16]


def _write_config(name: str, config: Config, videos: Mapping[str, VideoSource], folder: Path) -> dict[str, Any]:
    splits = {}
    for split in SPLITS:
        questions = config.splits.get(split, {})
        if kept := [question for question in questions.values() if question.video_id in videos]:
            columns = {key: [getattr(question, key) for question in kept] for key in table.QUESTION_SCHEMA.names}
            path = folder / table.split_file(name, split)
            path.parent.mkdir(exist_ok=True)
            pq.write_table(pa.table(columns, table.QUESTION_SCHEMA), path, compression="zstd")
            official = len(kept) == len(questions) and len(kept) in config.official_rows.get(split, ())
            splits[split] = {"rows": len(kept), "raw_rows": len(questions), "official": official}
            if count := sum((split, question.id) in config.model_labelled for question in kept):
                splits[split]["model_labelled"] = count
    return {"task": config.task, "splits": splits}


def _write_videos(videos: Mapping[str, VideoSource], path: Path) -> str:
    path.parent.mkdir()
    options = {"compression": "zstd", "use_dictionary": False, "write_statistics": False}
    with pq.ParquetWriter(path, table.VIDEO_SCHEMA, **options) as writer:
        for rows in _row_groups(videos):
            writer.write_table(pa.Table.from_pylist(rows, table.VIDEO_SCHEMA))
    return _hash(path)


def _row_groups(videos: Mapping[str, VideoSource]) -> Iterator[list[dict[str, Any]]]:
    rows: list[dict[str, Any]] = []
    size = 0
    for video_id, video in tqdm(videos.items(), "Writing", unit=" videos", delay=2, leave=False, disable=None):
        if size >= CUES_PER_ROW_GROUP:
            yield rows
            rows, size = [], 0
        subtitles, concepts = (read() if read else None for read in (video.subtitles, video.concepts))
        video.has_words = bool(subtitles)
        rows.append({"video_id": video_id, "path": video.path, "subtitles": subtitles, "concepts": concepts})
        size += 1 + len(subtitles or ()) + len(concepts or ())
    yield rows


def _card(about: About, configs: dict[str, Any], videos_hash: str, earlier_card: Path | None) -> str:
    def entry(name: str, content_hash: str, files: dict[str, str]) -> dict[str, Any]:
        # `datasets` caches a folder by its name and this YAML. Without the hash it would keep serving the old rows.
        data_files = [{"split": split, "path": path} for split, path in files.items()]
        return {"config_name": name, "description": f"content {content_hash}", "data_files": data_files}

    entries = [
        entry(name, config["fingerprint"], {split: table.split_file(name, split) for split in config["splits"]})
        for name, config in configs.items()
    ]
    if len(entries) == 1:
        entries[0]["default"] = True
    added, notes = _added_to(earlier_card)
    metadata = {
        "pretty_name": about.title,
        "task_categories": ["video-text-to-text"],
        "tags": ["mmft-hf", "video-question-answering"],
        **added,
        "configs": [*entries, entry("videos", videos_hash, {"train": table.VIDEOS_FILE})],
    }
    rows = [
        f"| {name} | {config['task']} | {split} | {_size(counts)} | {counts['raw_rows']:,} |"
        for name, config in configs.items()
        for split, counts in config["splits"].items()
    ]
    header = yaml.safe_dump(metadata, sort_keys=False)
    return CARD.format(metadata=header, about=about, rows="\n".join(rows), ending=_ENDING + notes)


def _size(counts: dict[str, Any]) -> str:
    by_model = counts.get("model_labelled")
    return f"{counts['rows']:,}, of which {by_model:,} are model-labelled" if by_model else f"{counts['rows']:,}"


def _added_to(card: Path | None) -> tuple[dict[str, Any], str]:
    """An earlier card's metadata, and the text that follows ours."""
    if not (card and card.is_file()):
        return {}, _INVITATION
    from huggingface_hub import RepoCard  # slow to import

    try:
        earlier = RepoCard(read_text(card, _MAX_CARD_BYTES))
    except yaml.YAMLError:
        raise ValueError(f"The metadata at the top of {card} is not valid YAML. Mend it, or delete the file.") from None
    notes = earlier.text.partition(_ENDING)[2] if _ENDING in earlier.text else _INVITATION + earlier.text
    return earlier.data.to_dict(), notes
