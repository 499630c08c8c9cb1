"""Asking a frozen model, so that no query is answered twice: by way of memory, and of `responses.sqlite` in a store."""

import hashlib
import json
import sqlite3
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from functools import lru_cache
from itertools import batched, groupby
from pathlib import Path
from typing import Any

import numpy as np
import torch
from cachetools import LRUCache

from mmft_hf.acceleration.devices import default_device, default_dtype
from mmft_hf.media.pretrained import ModelSource
from mmft_hf.modeling.tensors import without_cudnn_attention
from mmft_hf.priors.base import FrozenOptions
from mmft_hf.priors.frozen import FrozenModel, Query, Response
from mmft_hf.progress import progress_bar

_PROMPTS = 1  # raise this when a query is put to a model in another way, so that no earlier response is used
_TEXTS_AT_ONCE, _BATCHES_PER_ROUND = 32, 4

_recent: LRUCache[str, Response] = LRUCache(2048)
_lock = threading.Lock()


@lru_cache(maxsize=4)
def load_frozen(class_of: Callable[[ModelSource], Any], source: ModelSource, dtype: torch.dtype) -> FrozenModel:
    """It is made once in a process, and shared."""
    model_class = class_of(source)
    source.announce_download()
    return model_class(source, dtype)


def respond(
    class_of: Callable[[ModelSource], Any], source: ModelSource, queries: Sequence[Query], options: FrozenOptions
) -> list[Response]:
    """A response to each query. The model is loaded only if one is new."""
    dtype, group, file = options.dtype or default_dtype(default_device()), options.group, options.store
    dtype = torch.float32 if dtype == torch.float16 else dtype  # T5's activations overflow it
    file = file and file / "responses.sqlite"
    keys = list(_keys([_PROMPTS, source.revision, str(dtype)], queries))
    with _lock:
        known = {key: _recent[key] for key in keys if key in _recent} if not file else {}
        known |= _read(file, set(keys)) if file and file.exists() else {}
        lacking = {
            key: query
            for key, query in zip(keys, queries, strict=True)
            if key not in known or (query.generate and known[key].answers is None)
        }
        if group:  # nobody writes while another still reads, so all have the same list
            group.wait_for_everyone()
        rank, size = (group.process_index, group.num_processes) if group else (0, 1)
        batches, step = list(_batches(lacking)), _BATCHES_PER_ROUND * size
        with progress_bar(f"Asking {Path(source.name).name}", len(lacking), hidden=rank > 0, unit="query") as progress:
            for together in batched(batches, step):
                done: list[tuple[str, Response]] = []
                for batch in together[rank::size]:
                    with without_cudnn_attention():
                        responses = load_frozen(class_of, source, dtype).respond([lacking[it] for it in batch])
                    done += zip(batch, responses, strict=True)
                if group:
                    from accelerate.utils import gather_object

                    done = gather_object(done)
                known.update(done)
                if not file:
                    _recent.update(done)
                elif rank == 0:
                    _write(file, done)
                progress.update(len(done))
        if group:
            group.wait_for_everyone()
    return [known[key] for key in keys]


def _keys(model: list[Any], queries: Sequence[Query]) -> Iterator[str]:
    videos: dict[int, str] = {}
    for question, choices, context, _ in queries:
        if not isinstance(context, str):  # a few tokens of each frame tell videos apart, as each depends on it all
            if id(context) not in videos:
                videos[id(context)] = hashlib.sha256(np.asarray(context)[:, ::32].tobytes()).hexdigest()
            context = videos[id(context)]
        yield hashlib.sha256(json.dumps([model, question, choices, context]).encode()).hexdigest()[:32]


def _batches(queries: dict[str, Query]) -> Iterator[list[str]]:
    """Keys, with each video's together."""

    def video(key: str) -> int:
        return 0 if isinstance(queries[key].context, str) else id(queries[key].context)

    place = {it: place for place, it in enumerate(dict.fromkeys(map(video, queries)))}
    for _, own in groupby(sorted(queries, key=lambda key: place[video(key)]), video):
        keys = list(own)
        size = max(_TEXTS_AT_ONCE // max(1, *(len(queries[key].choices) for key in keys)), 1)
        yield from (keys[first : first + size] for first in range(0, len(keys), size))


def _read(file: Path, keys: set[str]) -> dict[str, Response]:
    found = {}
    with closing(sqlite3.connect(f"{file.as_uri()}?mode=ro", uri=True, timeout=60)) as database:
        if not database.execute("SELECT 1 FROM sqlite_master WHERE name = 'responses'").fetchone():
            return {}
        for key in keys:
            for fields, states in database.execute("SELECT fields, states FROM responses WHERE key = ?", [key]):
                dtype, shape, *scores = json.loads(fields)
                found[key] = Response(np.frombuffer(states, dtype).reshape(shape), *scores)
    return found


def _write(file: Path, responses: list[tuple[str, Response]]) -> None:
    rows = []
    for key, it in responses:
        fields = [it.states.dtype.str, it.states.shape, it.choice_scores, it.first_tokens, it.answers]
        rows.append((key, json.dumps(fields), it.states.tobytes()))
    with suppress(OSError, sqlite3.OperationalError):  # a filled store may be read-only
        file.parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(file, timeout=60)) as database, database:
            database.execute("CREATE TABLE IF NOT EXISTS responses (key TEXT PRIMARY KEY, fields TEXT, states BLOB)")
            database.executemany("REPLACE INTO responses VALUES (?, ?, ?)", rows)
