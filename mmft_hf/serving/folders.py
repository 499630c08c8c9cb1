"""Each of some questions asked of every video in a folder, as rows that `prepare custom` takes back."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from mmft_hf.datasets_scripts.custom_columns import MODEL_LABELLED
from mmft_hf.datasets_scripts.video_files import videos_in
from mmft_hf.media.frames import UnreadableVideo
from mmft_hf.media.work import progress_bar
from mmft_hf.serving.pipeline import VideoQuestionAnsweringPipeline


def answer_folder(
    ask: VideoQuestionAnsweringPipeline, folder: Path, questions: Sequence[str], base: Path, **options: Any
) -> Iterator[dict[str, Any]]:
    """A video that cannot be read gets its `error`, and stops no other. Paths are from `base`, if they lie in it."""
    if not (videos := videos_in(folder.resolve())):
        raise ValueError(f"{folder} holds no videos.")
    with progress_bar("Answering", len(videos)) as progress:
        for video in videos:
            name = video.relative_to(base).as_posix() if video.is_relative_to(base) else str(video)
            try:
                found = [answers[0] | {"error": None} for answers in ask(video, list(questions), **options)]
            except UnreadableVideo as error:
                found = [{"answer": None, "score": None, "error": str(error)}] * len(questions)
            for question, best in zip(questions, found, strict=True):
                row = {"video": name, "question": question, "answer": best["answer"], "score": best["score"]}
                given = {name: options[name] for name in ("choices", "start", "end") if options.get(name)}
                yield row | given | {MODEL_LABELLED: best["answer"], "error": best["error"]}
            progress.update()
