"""Making inputs of videos that belong to no table, so that none is made twice: by way of memory, and of an index."""

import threading
from collections import deque
from collections.abc import Hashable, Sequence
from contextlib import suppress
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np
from cachetools import LRUCache

from mmft_hf.media.extraction import Extractor, Item, in_parts
from mmft_hf.media.frames import Stills, UnreadableVideo, VideoLike, as_path
from mmft_hf.media.kinds import InputKind
from mmft_hf.media.opening import open_frames
from mmft_hf.media.provenance import SHIPPED_REVISIONS, content_id, digest, file_state, fingerprint, local_revision
from mmft_hf.media.store import FeatureCache, Store, Value
from mmft_hf.modeling.formats import Span

_WORTH_KEEPING = 30  # seconds
_Key = tuple[Hashable, str, Span]  # a video, a way of reading it, and a part


class Request(NamedTuple):
    video: VideoLike
    kind: InputKind
    span: Span


def _size_of(value: Value) -> int:
    return 1024 + (value.nbytes if isinstance(value, np.ndarray) else sum(400 + len(cue["text"]) for cue in value))


recent: LRUCache[tuple[Hashable, ...], Value] = LRUCache(256 * 2**20, getsizeof=_size_of)
lock = threading.RLock()
_unwanted: deque[Hashable] = deque()


def made(requests: Sequence[Request], index: Path | None = None) -> list[Value | UnreadableVideo]:
    """Each request's value, or its video's fault. A video is decoded once for all its spans.

    Args:
        index: a folder in which the slow work on long files is also kept, for later processes.
    """
    identities = {key: _identity(video) for key, video in {id(it.video): it.video for it in requests}.items()}
    ways = {kind: _way(kind) for kind in {it.kind for it in requests}}
    keys = [(identities[id(it.video)], ways[it.kind], it.span) for it in requests]
    with lock:
        if gone := {_unwanted.popleft() for _ in range(len(_unwanted))}:
            for unwanted in [key for key in recent if key[0] in gone]:
                del recent[unwanted]
        values: dict[_Key, Value | UnreadableVideo] = {key: recent[key] for key in keys if key in recent}
        lacking = {key: it for key, it in zip(keys, requests, strict=True) if key not in values}
        for key, request in list(lacking.items()):
            if index and (kept := _kept(request, index)) is not None:
                values[key] = recent[key] = kept
                del lacking[key]
        for key, value in _extracted(lacking).items():
            values[key] = value
            if not isinstance(value, UnreadableVideo):
                recent[key] = value
                if index:
                    _keep(lacking[key], value, index)
    return [values[key] for key in keys]


def forget(folder: Path) -> None:
    """Have memory drop what it holds of the files in a folder that is about to be deleted. This never waits."""
    _unwanted.extend(file_state(file) for file in folder.absolute().glob("*"))


def _identity(video: VideoLike) -> Hashable:
    """What tells a video from others, and from itself before a change: a file's state, or the frames' content."""
    if path := as_path(video):
        return file_state(path) or path
    try:
        return Stills(video, rate=1).content_hash()
    except UnreadableVideo:
        return id(video)  # reading it will say why


def _way(kind: InputKind) -> str:
    weights = kind.motion_weights and fingerprint(Path(kind.motion_weights))
    return digest([kind.settings, kind.spec.revisions.get(str(kind.model)), weights])


def _extracted(lacking: dict[_Key, Request]) -> dict[_Key, Value | UnreadableVideo]:
    if not lacking:
        return {}
    kinds = {request.kind.name: request.kind for request in lacking.values()}
    place = {identity: place for place, identity in enumerate(dict.fromkeys(key[0] for key in lacking))}
    jobs, job_keys = [], []
    for _, keys in groupby(sorted(lacking, key=lambda key: place[key[0]]), lambda key: key[0]):
        items = {Item(lacking[key].kind.name, key[2]): key for key in keys}
        request = lacking[next(iter(items.values()))]
        for part in in_parts(list(items), request.kind.spec):
            jobs.append((request.video, part))
            job_keys.append(items)
    values: dict[_Key, Value | UnreadableVideo] = {}
    for items, results in zip(job_keys, Extractor(kinds.values()).run(jobs), strict=True):
        for item, value in results.items():
            if isinstance(value, np.ndarray):
                value.flags.writeable = False
            values[items[item]] = value
    return values


def _is_long(request: Request) -> bool:
    try:
        return open_frames(request.video, request.kind.spec.folder_frame_rate).duration > _WORTH_KEEPING
    except UnreadableVideo:
        return False


def _cache_of(request: Request, index: Path) -> tuple[FeatureCache, str] | None:
    """Each file has a store of its own. With it comes the file's state."""
    kind, path = request.kind, as_path(request.video)
    if not (kind.is_slow and path and _is_long(request) and (content := content_id(path))):
        return None
    revision = (
        (kind.spec.revisions.get(kind.model) or SHIPPED_REVISIONS.get(kind.model) or local_revision(kind.model) or "")
        if kind.model
        else ""
    )
    return Store(index / content).cache(kind.settings, revision), str(fingerprint(path))


def _kept(request: Request, index: Path) -> Value | None:
    if found := _cache_of(request, index):
        cache, state = found
        if entry := cache.find("", request.span, state):
            value = cache.load(entry)
            return value.copy()  # and so lets go of its file
    return None


def _keep(request: Request, value: Value, index: Path) -> None:
    if found := _cache_of(request, index):
        with suppress(OSError), found[0].writing() as writer:  # with a read-only cache, it is made again next time
            writer.add("", request.span, found[1], value)
