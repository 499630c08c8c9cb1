"""What each question's video gives a processor: from the table where it came with the data, else through the store."""

import logging
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from mmft_hf.datasets_scripts.table import WORDS, Table
from mmft_hf.media.extraction import Extractor, Item
from mmft_hf.media.frames import UnreadableVideo
from mmft_hf.media.kinds import INPUT_KINDS, InputKind, input_kind
from mmft_hf.media.provenance import fingerprint, local_revision, revision_of
from mmft_hf.media.store import IMPORTED, Entry, FeatureCache, Store, Value
from mmft_hf.media.subtitles import find_subtitles, read_subtitles
from mmft_hf.media.work import Job, fill_caches
from mmft_hf.modeling.feature_spec import FeatureSpec
from mmft_hf.modeling.formats import Span
from mmft_hf.processes import process_group
from mmft_hf.questions import Question

logger = logging.getLogger(__name__)

_NAMED_IN_ERRORS = 10


class Key(NamedTuple):
    video_id: str
    kind: InputKind
    span: Span


class VideoInputs:
    """A processor's keyword arguments for each added question. Those on one video and span get the same arrays.

    Args:
        spec: a recipe's, or a trained model's. The latter names revisions or imports, and only features made in
            exactly that way will do.
        needs: the names of the inputs.
        store: the store's folder, if not the table's own.
        motion_weights: the weight file of the motion backbone "resnext101".

    Attributes:
        spec: how the inputs were made, with revisions pinned: the spec to save with a model.
        has_spans: a question without a span is one whose span is unknown.
        missing: why each video that was skipped could not be read.
        only_stored: the videos whose files are gone, and for which the store holds what was made from them.
    """

    def __init__(
        self,
        table: Table,
        spec: FeatureSpec,
        needs: Collection[str],
        *,
        use_time_spans: bool = True,
        store: str | Path | None = None,
        motion_weights: str | Path | None = None,
    ) -> None:
        self.table, self.use_time_spans, self.store = table, use_time_spans, Store(store or table.default_store)
        self.kinds = [input_kind(name, spec, motion_weights) for name in needs]
        self.has_spans, self.warns_of_gone_videos = table.has_spans, True
        self.missing: dict[str, str] = {}
        self.only_stored: set[str] = set()
        self._caches: dict[InputKind, FeatureCache] = {}
        self._found: dict[Key, Callable[[], Value]] = {}  # each reads its value when it is wanted
        self._table_words = lru_cache(maxsize=2)(lambda video_id, name: table.videos.words(video_id, name).as_py())
        imported = [kind.name for kind in self.kinds if self._takes_import(kind)]
        self.spec = replace(spec, imported=list(dict.fromkeys([*spec.imported, *imported])))

    def _keys(self, question: Question) -> list[Key]:
        span = Span.of(question.start, question.end)
        return [Key(question.video_id, kind, kind.span_for(span, self.use_time_spans)) for kind in self.kinds]

    def __contains__(self, question: Question) -> bool:
        return all(key in self._found for key in self._keys(question))

    def __getitem__(self, question: Question) -> dict[str, Any]:
        return {key.kind.name: self._found[key]() for key in self._keys(question)}

    def add(
        self, questions: Iterable[Question], *, skip_missing: bool = False, alone: bool = False, quietly: bool = False
    ) -> Self:
        """Find the inputs of each question's video, and extract those that the store lacks.

        Args:
            skip_missing: leave out the questions whose video is missing or unreadable, instead of failing.
            alone: do all the work. Otherwise each process of `accelerate launch` makes this call, and they share it.
            quietly: neither fail nor warn for those videos.
        """
        questions = list(questions)
        self._find(list(dict.fromkeys(key for it in questions for key in self._keys(it))), not skip_missing, alone)
        if not quietly:
            self._report_missing(questions, skip_missing)
        return self

    def values_of(self, name: str, questions: Sequence[Question]) -> list[Any]:
        """Any kind of input for each question, or None where its video gives none. Equal ones are the same object."""
        own = VideoInputs(self.table, self.spec, [name], use_time_spans=self.use_time_spans, store=self.store.folder)
        own.warns_of_gone_videos = False
        with suppress(OSError) if own.kinds[0].model is None else nullcontext():  # a filled store may be read-only
            own.add(questions, skip_missing=True, quietly=True)
        keys = [own._keys(question)[0] for question in questions]
        values = {key: own._found[key]() for key in dict.fromkeys(keys) if key in own._found}
        return [values.get(key) for key in keys]

    def _find(self, keys: list[Key], retry_failures: bool, alone: bool = False) -> None:
        if left := self._take_given([key for key in keys if key not in self._found]):
            self._take_stored(left, retry_failures, group=None if alone else process_group())

    def _report_missing(self, questions: Sequence[Question], skip_missing: bool) -> None:
        videos, lacking = {it.video_id for it in questions}, {it.video_id for it in questions if it not in self}
        if missing := [f"\n  {video}: {cause}" for video, cause in self.missing.items() if video in lacking]:
            report = f"{len(missing):,} of {len(videos):,} videos are missing or unreadable:"
            report += "".join(missing[:_NAMED_IN_ERRORS])
            if len(missing) > _NAMED_IN_ERRORS:
                report += f"\n  and {len(missing) - _NAMED_IN_ERRORS:,} more"
            if not skip_missing:
                raise ValueError(
                    f"{report}\nMend them (--videos names their folder), or pass --skip-missing to go on without them."
                )
            logger.warning("%s\nTheir questions are left out.", report)

    def _takes_import(self, kind: InputKind) -> bool:
        """What came with the data is preferred, unless the spec has already pinned a model of its own."""
        if not kind.is_array and (changed := self.table.local.changed_sources(kind.name)):
            raise ValueError(f"{changed[0]} has changed since {self.table.source} was prepared. Prepare it again.")
        at_hand = IMPORTED in self.store.revisions(kind.settings) if kind.is_array else kind.name in self.table.provides
        if kind.name in kind.spec.imported and not at_hand:
            way_out = "Import them with `mmft-hf extract --from-hcrn`." if kind.is_array else "Use such a table."
            raise ValueError(
                f"The model was trained on {kind.name} inputs that came with its data, and this table and its store "
                f"hold none. Those made from videos would not be the same. {way_out}"
            )
        return at_hand and not kind.is_dialogue and kind.model not in kind.spec.revisions

    def _take_given(self, keys: list[Key]) -> list[Key]:
        """Take words from the table and from subtitle files. Return the keys that are left for the store."""
        left = []
        for key in sorted(keys, key=lambda key: self.table.videos.rows.get(key.video_id, 0)):
            kind = key.kind
            if kind.is_dialogue:
                try:
                    read = self._given_dialogue(key)
                except (ValueError, OSError) as error:
                    self.missing[key.video_id] = str(error)
                    continue
            elif kind.name in WORDS and kind.name in self.spec.imported:
                if not self.table.videos.words(key.video_id, kind.name).is_valid:
                    self.missing[key.video_id] = f"no {kind.name} came with it"
                    continue
                read = partial(self._table_words, key.video_id, kind.name)
            else:
                read = None
            if read:
                self._found[key] = read
            else:
                left.append(key)
        return left

    def _given_dialogue(self, key: Key) -> Callable[[], Value] | None:
        """The table's subtitles or those beside the video. Empty ones give way to a file's track or speech."""
        table, path = self.table, self.table.videos.paths.get(key.video_id)
        if file := table.current_subtitles(key.video_id):
            cues = read_subtitles(file)
            read, is_empty = cues.copy, not cues
        elif (stored := table.videos.words(key.video_id, key.kind.name)).is_valid:
            read, is_empty = partial(self._table_words, key.video_id, key.kind.name), not len(stored)
        else:
            return None
        return None if is_empty and path and path.is_file() else read

    def _open_cache(self, kind: InputKind, can_extract: bool) -> None:
        """Choose an input's cache and pin its model. The Hub is asked only if the store cannot tell the revision."""
        revision: str | None = IMPORTED if kind.name in self.spec.imported else ""
        if kind.model and not revision:
            made = (revision for revision in self.store.revisions(kind.settings) if revision != IMPORTED)
            revision = self.spec.revisions.get(kind.model) or local_revision(kind.model, kind.motion_weights)
            revision = revision or next(made, None) or (revision_of(kind.model) if can_extract else None)
            if revision is None:
                return
            kind.spec = self.spec = replace(self.spec, revisions={**self.spec.revisions, kind.model: revision})
        self._caches[kind] = self.store.cache(kind.settings, revision or "")

    def _take_stored(self, keys: list[Key], retry_failures: bool, group: Any) -> None:
        caches, paths, imported = self._caches, self.table.videos.paths, self.spec.imported
        made_here = {key.video_id for key in keys if key.kind.name not in imported}
        states = {video_id: fingerprint(paths.get(video_id)) for video_id in made_here}
        for kind in self.kinds:
            if kind not in caches and (videos := [key.video_id for key in keys if key.kind is kind]):
                self._open_cache(kind, can_extract=any(map(states.get, videos)))
        last_seen = self.store.last_seen(self.table.fingerprint, states)

        def look_up(key: Key) -> Entry | None:
            source = self.table.name if key.kind.name in imported else last_seen.get(key.video_id)
            if not (source and key.kind in caches):
                return None
            entry = caches[key.kind].find(key.video_id, key.span, source)
            cues_will_do = not (entry or key.kind.is_array or states.get(key.video_id))  # they are timed, after all
            return caches[key.kind].find(key.video_id, Span(), source) if cues_will_do else entry

        jobs: dict[str, Job] = {}
        for key in keys:
            if key.kind.name not in imported and (state := states[key.video_id]):
                while (entry := look_up(key)) and (self._reviews(key, entry) or self._checks(key, entry)):
                    pass
                if entry is None or (entry.error and retry_failures):
                    job = jobs.setdefault(key.video_id, Job(key.video_id, paths[key.video_id], state, []))
                    job.items.append(Item(key.kind.name, key.span))
        fill_caches(caches, list(jobs.values()), group)

        absences, gone = {kind: self._why_absent(kind) for kind in self.kinds}, set()
        for key in keys:
            if (entry := look_up(key)) is None:
                unshared = "another process extracted it, and all of them must see the same store folder"
                self.missing.setdefault(key.video_id, unshared if key.video_id in jobs else absences[key.kind])
            elif entry.error:
                self.missing.setdefault(key.video_id, entry.error)
            else:
                self._found[key] = partial(caches[key.kind].load, entry)
                if key.kind.name not in imported and not states[key.video_id]:
                    gone.add(key.video_id)
        if gone and self.warns_of_gone_videos and not self.only_stored:
            logger.warning(
                "%s videos are not in %s, such as %s. What the store holds from when they were last seen is used. If "
                "they have moved or changed, pass --videos.",
                *(f"{len(gone):,}", self.table.video_root or "any known folder", min(gone)),
            )
        self.only_stored |= gone

    def _reviews(self, key: Key, entry: Entry) -> bool:
        """Judge a value from an earlier reader of videos. False if there was nothing to judge."""
        cache, path = self._caches[key.kind], self.table.videos.paths[key.video_id]
        if not cache.needs_review(key.video_id, entry):
            return False
        try:
            was_misread = bool(entry.error) or key.kind.was_misread(path, cache.load(entry))
        except UnreadableVideo, OSError:  # there is no telling, and the value is used
            return False
        cache.review(key.video_id, entry, was_misread)
        return True

    def _checks(self, key: Key, entry: Entry) -> bool:
        """Make one value of a doubtful part again. Without the model there is no telling, and the part is used."""
        cache, item, made_again = self._caches[key.kind], Item(key.kind.name, key.span), None
        if not cache.needs_check(entry):
            return False
        with suppress(OSError):
            (results,) = Extractor([key.kind]).run([(self.table.videos.paths[key.video_id], [item])])
            made_again = results[item]
        cache.check(entry, made_again if isinstance(made_again, np.ndarray) else None)
        return True

    def _why_absent(self, kind: InputKind) -> str:
        if kind.name in self.spec.imported:
            return f"the imported {kind.name} features do not include it"
        own = [self._caches[kind].label] if kind in self._caches else []
        others = any(label not in own for label in self.store.labels(kind.name))
        return f"no video file to make its {kind.name} from" + (
            " (what the store holds was made another way)" if others else ""
        )


def available_inputs(table: Table) -> set[str]:
    """The inputs that came with a table, or can be made from its videos. Folders of frames hold no speech."""
    paths = table.videos.paths.values()
    has_dialogue = any(path.is_file() or find_subtitles(path) for path in paths)
    made = {name for name, kind in INPUT_KINDS.items() if (has_dialogue if kind.is_dialogue else paths)}
    return made | (table.provides & INPUT_KINDS.keys())
