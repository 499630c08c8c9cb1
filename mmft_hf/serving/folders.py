"""Each of some questions asked of every video in a folder, as a CSV file that `prepare custom` takes back."""

import json
import logging
import shutil
from collections.abc import Sequence
from contextlib import suppress
from itertools import batched
from pathlib import Path
from typing import Any

from mmft_hf.datasets_scripts.custom_columns import MODEL_LABELLED
from mmft_hf.evaluation.exports import write_csv
from mmft_hf.files import write_text
from mmft_hf.media.provenance import digest, fingerprint
from mmft_hf.media.subtitles import find_subtitles
from mmft_hf.outputs import check_output
from mmft_hf.processes import process_group
from mmft_hf.progress import progress_bar
from mmft_hf.serving.asking import videos_of
from mmft_hf.serving.pipeline import VideoQuestionAnsweringPipeline

logger = logging.getLogger(__name__)

Rows = list[dict[str, Any]]
_VIDEOS_PER_ROUND = 8  # processes meet this often, so that none waits past the collectives' time limit


def answer_folder(
    ask: VideoQuestionAnsweringPipeline, folder: Path, questions: Sequence[str], out: Path, run: Any, **options: Any
) -> None:
    """Write the CSV file `out`. All running processes call, and share the work.

    Until it is whole, each video's rows wait in a folder beside it, under a hash of all that decides them. So a job
    that was killed goes on where it stopped, and reuses nothing stale.

    Args:
        run: anything that tells this model from others, as JSON.
    """
    check_output(out)
    videos, group = videos_of(folder.resolve()), process_group()
    rank, size = (group.process_index, group.num_processes) if group else (0, 1)
    waiting, job = out.with_name(f".{out.name}.parts"), digest([run, questions, options])
    states = ((str(it), fingerprint(it), fingerprint(find_subtitles(it))) for it in videos)
    files = {video: waiting / f"{digest([job, state])}.json" for video, state in zip(videos, states, strict=True)}
    left = [video for video in videos if not _finished(files[video])]
    if len(left) < len(videos):
        logger.info(
            "Going on: %s of %s videos are answered already.", f"{len(videos) - len(left):,}", f"{len(videos):,}"
        )
    with progress_bar("Answering", len(left), hidden=rank > 0) as progress:
        for together in batched(left, _VIDEOS_PER_ROUND * size):
            if group:
                group.wait_for_everyone()
            for video in together[rank::size]:
                rows = ask.ask_all([video], questions, **options)
                text = json.dumps(rows, ensure_ascii=False)  # a file's name may be in no encoding
                write_text(files[video], text.encode(errors="replace").decode())
                progress.update(min(size, len(left) - progress.n))
    if group:
        group.wait_for_everyone()
    if rank == 0:
        _write([row for file in files.values() for row in json.loads(file.read_bytes())], out, options)
        shutil.rmtree(waiting)


def _finished(file: Path) -> bool:
    with suppress(OSError, ValueError):  # torn by a power cut
        return not any(row["error"] for row in json.loads(file.read_bytes()))
    return False


def _write(rows: Rows, out: Path, options: dict[str, Any]) -> None:
    """Paths are from the file's folder, if they lie in it."""
    base, given = (
        out.resolve().parent,
        {name: options[name] for name in ("choices", "start", "end") if options.get(name)},
    )
    for row in rows:
        if (video := Path(row["video"])).is_relative_to(base):
            row["video"] = video.relative_to(base).as_posix()
        row |= given | {MODEL_LABELLED: row["answer"], "error": row.pop("error")}
    write_csv(out, rows)
    logger.info("Wrote %s answers to %s.", f"{sum(not row['error'] for row in rows):,}", out)
    if failed := {row["video"] for row in rows if row["error"]}:
        logger.warning(
            "%s videos could not be read, such as %s. The column `error` says why.", len(failed), min(failed)
        )
