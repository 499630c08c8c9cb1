"""From raw files to a question table."""

import itertools
import logging
import os
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from mmft_hf.datasets_scripts import custom, msvd_qa, tgif_qa, tvqa
from mmft_hf.datasets_scripts.local_files import LOCAL_FILE
from mmft_hf.datasets_scripts.release import SPLITS, Config, Release, VideoSource, find_in_release
from mmft_hf.datasets_scripts.table import CARD_FILE, Table
from mmft_hf.datasets_scripts.writing import write_table
from mmft_hf.files import replacing_folder

logger = logging.getLogger(__name__)

BUILDERS: dict[str, Callable[..., Release]] = {
    "tvqa": tvqa.read,
    "tgif-qa": tgif_qa.read,
    "msvd-qa": msvd_qa.read_msvd,
    "msrvtt-qa": msvd_qa.read_msrvtt,
    "custom": custom.read,
}


def prepare(
    kind: str,
    raw: Any,
    out: str | Path,
    *,
    videos: str | Path | None = None,
    skip_missing: bool = False,
    **options: Any,
) -> Path:
    """Write the question table `out`, log a summary, and return the folder. After an error, `out` is as it was.

    Args:
        kind: One of `BUILDERS`.
        raw: A release's folder. For "custom", a file, a folder of files named by split, a Hub data set, or a table
            in memory.
        out: A new or empty folder, or an earlier table to replace.
        videos: The folder of videos, if they are not in the release's usual place or beside the user's table.
        skip_missing: Leave out the questions whose video, subtitles or concepts are missing.
        options: For "custom", the keyword arguments of `custom.read`.
    """
    _check_replaceable(out := Path(out), raw)
    release = read_release(kind, raw, videos, **options)
    with replacing_folder(out) as draft:
        summary = write_release(release, draft, skip_missing, earlier_card=out / CARD_FILE)
    logger.info("\n".join([f"Wrote {out}", *summary]))
    return out


def kind_of(raw: Any) -> str:
    """The benchmark whose release a folder holds, or "custom"."""

    def has(*names: str) -> bool:
        return any(find_in_release(Path(raw), name) for name in names)

    if not (isinstance(raw, str | os.PathLike) and Path(raw).is_dir()):
        return "custom"
    if has(*msvd_qa.QUESTION_FILES.values()) and has("youtube_mapping.txt", "YouTubeClips"):
        return "msvd-qa"
    if has(*msvd_qa.QUESTION_FILES.values()):
        raise ValueError(
            f"{raw} could be MSVD-QA, MSRVTT-QA or your own. Pass kind='msvd-qa', 'msrvtt-qa' or 'custom'."
        )
    known = {"tvqa": tvqa.QUESTION_FILES.values(), "tgif-qa": tgif_qa.QUESTION_FILES.values()}
    return next((kind for kind, names in known.items() if has(*names)), "custom")


def read_release(kind: str, raw: Any, videos: str | Path | None = None, **options: Any) -> Release:
    if kind not in BUILDERS:
        raise ValueError(f"There is no builder {kind!r}. Choose from: {', '.join(BUILDERS)}.")
    options = {name: value for name, value in options.items() if value is not None}
    if options and kind != "custom":
        raise ValueError(f"{min(options)} is only for a custom table, and not for {kind}.")
    if videos and not (videos := Path(videos)).is_dir():
        raise ValueError(f"--videos {videos} is not a folder.")
    release = BUILDERS[kind](Path(raw) if isinstance(raw, str | os.PathLike) else raw, videos, **options)
    if videos and not any(video.found for video in release.videos.values()):
        example = next(iter(release.videos.values())).path
        raise ValueError(f"--videos {videos} holds none of the {len(release.videos):,} videos, such as {example}.")
    return release


def write_release(release: Release, folder: Path, skip_missing: bool, earlier_card: Path | None = None) -> list[str]:
    """Fill an empty folder, and return the lines of a summary."""
    complete = _complete_videos(release, skip_missing)
    write_table(release, complete, folder, earlier_card)
    return list(_summary(release, complete))


def _check_replaceable(out: Path, raw: Any) -> None:
    """Only what `prepare` itself wrote is ever deleted."""
    if isinstance(raw, str | os.PathLike) and Path(raw).resolve().is_relative_to(out.resolve()):
        raise ValueError(f"--out {out} would replace the raw data. Choose a folder of its own.")
    if not out.exists() or (out.is_dir() and not any(out.iterdir())):
        return
    try:
        earlier = Table.open_any_config(out)
    except OSError, ValueError, KeyError, TypeError:
        raise ValueError(f"--out {out} exists and is not a table that can be replaced. Choose a new folder.") from None
    own = {*earlier.public_files(), earlier.folder / LOCAL_FILE}
    own |= {path.parent for path in own}
    if other := next((p for p in earlier.folder.rglob("*") if p not in own and p.name != ".DS_Store"), None):
        raise ValueError(f"--out {out} holds {other}, which is no part of the table. Move it, or choose a new folder.")


def _complete_videos(release: Release, skip_missing: bool) -> dict[str, VideoSource]:
    complete = {video_id: video for video_id, video in release.videos.items() if not video.lacks}
    lacking = [video for video in release.videos.values() if video.lacks]
    if lacking and not (skip_missing and complete):
        examples = "".join(f"\n  {video.asked_at}: {video.lacks}" for video in lacking[:5])
        more = f"\n  and {len(lacking) - 5:,} more" if len(lacking) > 5 else ""
        way_out = ", or pass --skip-missing to leave their questions out" if complete else ""
        raise ValueError(
            f"Something is missing for {len(lacking):,} of {len(release.videos):,} videos:{examples}{more}\n"
            f"Add what is missing{way_out}."
        )
    return complete


def _summary(release: Release, videos: Mapping[str, VideoSource]) -> Iterator[str]:
    for name, config in release.configs.items():
        if config.splits:
            yield from _config_summary(name, config, videos)
    if found := sum(video.found for video in release.videos.values()):
        yield f"  videos: {found:,} found, {len(release.videos) - found:,} missing"
    else:
        yield f"  videos: none of {len(release.videos):,} found; pass --videos DIR here or later to use them"
    counts = {"subtitles": sum(video.has_words for video in videos.values())}
    counts["concepts"] = sum(video.concepts is not None for video in videos.values())
    for kind, count in counts.items():
        share = f"{count:,}" if count == len(videos) else f"{count:,} of {len(videos):,}"
        yield f"  {kind}: for {share} videos" if count else f"  {kind}: none came with the data"
    if empty := [name for name, video in videos.items() if video.subtitles and not video.has_words]:
        yield f"  the subtitles of {len(empty):,} videos are empty, such as {empty[0]}; any speech is used instead"


def _config_summary(name: str, config: Config, videos: Mapping[str, VideoSource]) -> Iterator[str]:
    yield f"  task: {config.task}" if name == "default" else f"  config {name}, task: {config.task}"
    answers: Counter[str] = Counter()
    asked = {}
    for split in filter(config.splits.__contains__, SPLITS):
        kept = [question for question in config.splits[split].values() if question.video_id in videos]
        labels = [question.answer for question in kept if question.answer is not None]
        answers.update(labels)
        asked[split] = {question.video_id: videos[question.video_id].content or question.video_id for question in kept}
        remarks = {"unlabelled": len(kept) - len(labels), "skipped": len(config.splits[split]) - len(kept)}
        remarks["model-labelled"] = sum((split, question.id) in config.model_labelled for question in kept)
        remark = "".join(f", {count:,} {what}" for what, count in remarks.items() if count)
        yield f"    {split}: {len(kept):,} questions on {len(asked[split]):,} videos{remark}"
    if answers:
        shares = (f"{answer!r} {count / answers.total():.1%}" for answer, count in answers.most_common(5))
        yield f"    commonest answers: {', '.join(shares)}"
    shared = []
    for first, second in itertools.combinations(asked, 2):
        earlier = {content: video_id for video_id, content in asked[first].items()}
        if both := {video_id: earlier[content] for video_id, content in asked[second].items() if content in earlier}:
            copy = next((f" ({name} is a copy of {other})" for name, other in both.items() if name != other), "")
            shared.append(f"{len(both):,} in {first} and {second}{copy}")
    yield f"    videos shared between splits: {', '.join(shared) or 'none'}"
    if shared:
        logger.warning("Some videos, or copies of them, are in more than one split. Scores on those will be too high.")
