"""What each question's video gives a processor: from the table where it came with the data, else through the store."""

import logging
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

from ..modeling.feature_spec import FeatureSpec
from ..modeling.formats import VideoInput
from .provenance import FEATURES, fingerprint, local_revision, model_of, revision_of, settings_of, span_of
from .sampling import Span, as_span
from .store import IMPORTED, Entry, Shelf, Store, Value
from .subtitles import find_subtitles, read_subtitles
from .work import Job, fill_shelves

if TYPE_CHECKING:
    from ..datasets_scripts.table import Question, Table

logger = logging.getLogger(__name__)

Key = tuple[str, VideoInput, Span]
_NAMED_IN_ERRORS = 10


class VideoInputs:
    """A processor's keyword arguments for each question. Questions on one video and span get the same arrays.

    Attributes:
        spec: how they were made, with revisions pinned: the spec to save with a model.
        missing: why each video that was skipped could not be read.
    """

    def __init__(self, table: "Table", spec: FeatureSpec, needs: Collection[VideoInput], use_time_spans: bool) -> None:
        if unknown := set(needs) - set(get_args(VideoInput)):
            raise ValueError(f"{min(unknown)!r} is not one of a video's inputs: {', '.join(get_args(VideoInput))}.")
        self.table, self.spec, self.use_time_spans = table, spec, use_time_spans
        self.needs: list[VideoInput] = [name for name in get_args(VideoInput) if name in needs]
        self.missing: dict[str, str] = {}
        self._shelves: dict[VideoInput, Shelf] = {}
        self._found: dict[Key, Callable[[], Value]] = {}  # each reads its value when it is wanted
        self._table_words = lru_cache(maxsize=2)(lambda video_id, name: table.videos.words(video_id, name).as_py())

    def _keys(self, question: "Question") -> list[Key]:
        span = as_span(question.start, question.end)
        return [(question.video_id, name, span_of(name, span, self.use_time_spans)) for name in self.needs]

    def __contains__(self, question: "Question") -> bool:
        return all(key in self._found for key in self._keys(question))

    def __getitem__(self, question: "Question") -> dict[str, Any]:
        return {key[1]: self._found[key]() for key in self._keys(question)}


def available_inputs(table: "Table") -> set[VideoInput]:
    """The inputs that came with a table, or can be made from its videos. Folders of frames hold no speech."""
    paths = table.videos.paths.values()
    made = {"concepts", *FEATURES} if paths else set()
    if any(path.is_file() or find_subtitles(path) for path in paths):
        made.add("subtitles")
    return {name for name in get_args(VideoInput) if name in table.provides or name in made}


def gather_inputs(
    table: "Table",
    questions: Iterable["Question"],
    spec: FeatureSpec,
    needs: Collection[VideoInput],
    *,
    store: str | Path | None = None,
    use_time_spans: bool = True,
    skip_missing: bool = False,
    motion_weights: str | Path | None = None,
) -> VideoInputs:
    """Find the inputs `needs` of each question's video, and extract those that the store lacks.

    Under `accelerate launch` every process must make the same call, and they share the work.

    Args:
        spec: a recipe's, or a trained model's. The latter names revisions or imports, and only features made in
            exactly that way will do.
        store: the store's folder, if not the table's own.
        skip_missing: leave out the questions whose video is missing or unreadable, instead of failing.
        motion_weights: the weight file of the motion backbone "resnext101".
    """
    inputs = VideoInputs(table, spec, needs, use_time_spans)
    keys = list(dict.fromkeys(key for question in questions for key in inputs._keys(question)))
    gathering = _Gathering(inputs, Store(store or table.default_store), motion_weights)
    stored = gathering.take_given(keys)
    if stored:
        gathering.take_stored(stored, retry_failures=not skip_missing)

    if inputs.missing:
        named = [f"\n  {video}: {cause}" for video, cause in list(inputs.missing.items())[:_NAMED_IN_ERRORS]]
        rest = len(inputs.missing) - len(named)
        report = f"{len(inputs.missing):,} of {len({key[0] for key in keys}):,} videos are missing or unreadable:"
        report += "".join(named) + (f"\n  and {rest:,} more" if rest else "")
        if not skip_missing:
            raise ValueError(
                f"{report}\nMend them (--videos names their folder), or pass --skip-missing to go on without them."
            )
        logger.warning("%s\nTheir questions are left out.", report)
    return inputs


class _Gathering:
    """Fills one `VideoInputs`."""

    def __init__(self, inputs: VideoInputs, store: Store, motion_weights: str | Path | None) -> None:
        self.inputs, self.table, self.store, self.motion_weights = inputs, inputs.table, store, motion_weights
        spec = inputs.spec
        imported = [name for name in inputs.needs if name not in spec.imported and self._takes_import(name)]
        inputs.spec = replace(spec, imported=[*spec.imported, *imported])
        for name in set(spec.imported) & set(inputs.needs):
            if not self._has_import(name):
                way_out = "Import them with `mmft-hf extract --from-hcrn`." if name in FEATURES else "Use such a table."
                raise ValueError(
                    f"The model was trained on {name} inputs that came with its data, and this table and its store "
                    f"hold none. Those made from videos would not be the same. {way_out}"
                )

    def _has_import(self, name: VideoInput) -> bool:
        if name in FEATURES:
            return IMPORTED in self.store.revisions(settings_of(self.inputs.spec, name))
        return name == "concepts" and name in self.table.provides

    def _takes_import(self, name: VideoInput) -> bool:
        """What came with the data is preferred, unless the spec has already pinned a model of its own."""
        return model_of(self.inputs.spec, name) not in self.inputs.spec.revisions and self._has_import(name)

    def take_given(self, keys: list[Key]) -> list[Key]:
        """Take words from the table and from subtitle files. Return the keys that are left for the store."""
        left = [key for key in keys if key[1] in FEATURES]
        inputs, videos = self.inputs, self.table.videos
        rows = {video_id: row for row, video_id in enumerate(videos)}
        for key in sorted((key for key in keys if key[1] not in FEATURES), key=lambda key: rows.get(key[0], 0)):
            video_id, name, _ = key
            takes_given = name == "subtitles" or name in inputs.spec.imported
            if takes_given and video_id in videos and videos.words(video_id, name).is_valid:
                inputs._found[key] = partial(inputs._table_words, video_id, name)
            elif name == "concepts" and takes_given:
                inputs.missing[video_id] = "no concepts came with it"
            elif takes_given and (path := videos.paths.get(video_id)) and (file := find_subtitles(path)):
                try:
                    inputs._found[key] = read_subtitles(file).copy
                except (ValueError, OSError) as error:
                    inputs.missing[video_id] = str(error)
            else:
                left.append(key)
        return left

    def _open_shelf(self, name: VideoInput, can_extract: bool) -> Shelf | None:
        """Choose an input's shelf and pin its model. The Hub is asked only if the store cannot tell the revision."""
        spec = self.inputs.spec
        settings, model = settings_of(spec, name), model_of(spec, name)
        if name in spec.imported:
            return self.store.shelf(settings, IMPORTED)
        made = (revision for revision in self.store.revisions(settings) if revision != IMPORTED)
        revision = spec.revisions.get(model) or local_revision(model, self.motion_weights) or next(made, None)
        if revision is None and not can_extract:
            return None
        revision = revision or revision_of(model)
        self.inputs.spec = replace(spec, revisions={**spec.revisions, model: revision})
        return self.store.shelf(settings, revision)

    def take_stored(self, keys: list[Key], retry_failures: bool) -> None:
        inputs, shelves, paths = self.inputs, self.inputs._shelves, self.table.videos.paths
        extractable = {video_id for video_id, name, _ in keys if name not in inputs.spec.imported}
        sources = {video_id: fingerprint(paths.get(video_id)) for video_id in extractable}
        for name in inputs.needs:
            videos = [key[0] for key in keys if key[1] == name]
            if videos and (shelf := self._open_shelf(name, can_extract=any(map(sources.get, videos)))):
                shelves[name] = shelf

        seen = self.store.last_seen(self.table.fingerprint, sources)

        def look_up(video_id: str, name: VideoInput, span: Span) -> tuple[str | None, Entry | None]:
            if name in inputs.spec.imported:
                return None, shelves[name].find(video_id, span, self.table.name)
            known = name in shelves and video_id in seen
            return sources[video_id], shelves[name].find(video_id, span, seen[video_id]) if known else None

        jobs: dict[str, Job] = {}
        for video_id, name, span in keys:
            source, entry = look_up(video_id, name, span)
            if source and (entry is None or (entry.error and retry_failures)):
                jobs.setdefault(video_id, Job(video_id, paths[video_id], source, [])).items.append((name, span))
        fill_shelves(shelves, list(jobs.values()), inputs.spec, self.motion_weights)

        absences = {name: self._why_absent(name) for name in inputs.needs}
        for key in keys:
            source, entry = look_up(*key)
            if entry is None:
                unshared = "another process extracted it, and all of them must see the same store folder"
                inputs.missing.setdefault(key[0], unshared if source else absences[key[1]])
            elif entry.error:
                inputs.missing.setdefault(key[0], entry.error)
            else:
                inputs._found[key] = partial(shelves[key[1]].load, entry)

    def _why_absent(self, name: VideoInput) -> str:
        if name in self.inputs.spec.imported:
            return f"the imported {name} features do not include it"
        own = [self.inputs._shelves[name].label] if name in self.inputs._shelves else []
        others = any(label not in own for label in self.store.labels(name))
        return f"no video file to make its {name} from" + (
            " (what the store holds was made another way)" if others else ""
        )
