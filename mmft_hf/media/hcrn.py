"""HCRN's released HDF5 features, copied into the store."""

import logging
import re
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from mmft_hf.media.frames import UnreadableVideo
from mmft_hf.media.kinds import input_kind
from mmft_hf.media.provenance import RESNEXT
from mmft_hf.media.store import IMPORTED, FeatureCache, Store
from mmft_hf.media.work import progress_bar
from mmft_hf.modeling.feature_spec import FeatureSpec
from mmft_hf.modeling.formats import Span

logger = logging.getLogger(__name__)

_ARRAYS = {"appearance": "resnet_features", "motion": "resnext_features"}
_SETTINGS = {"sampling": "consecutive", "frames_per_clip": 16, "image_size": 224, "motion_backbone": RESNEXT}


def import_hcrn(
    appearance_h5: Path, motion_h5: Path, spec: FeatureSpec, store: Store, benchmark: str, video_ids: Collection[str]
) -> int:
    """Copy the rows of a benchmark's videos, and return how many videos then have both kinds of features.

    Any recipe with this `spec` finds them from then on. A second import writes only the rows that differ.
    """
    wrong = [f"{key}: {value}" for key, value in _SETTINGS.items() if getattr(spec, key) != value]
    if not re.search(r"resnet-?101", spec.appearance_backbone.lower()):
        wrong.append("appearance_backbone: microsoft/resnet-101")
    if wrong:
        raise ValueError(f"HCRN's features were not made as this recipe says. They need {', '.join(wrong)}.")

    complete = set(video_ids)
    with ExitStack() as stack:  # both files are checked before either is copied
        files = zip(_ARRAYS, (appearance_h5, motion_h5), strict=True)
        opened = {name: stack.enter_context(_rows(file, name, spec, video_ids)) for name, file in files}
        for name, (rows, features) in opened.items():
            complete &= _copy(rows, features, store.cache(input_kind(name, spec).settings, IMPORTED), name, benchmark)
    logger.info("The store has HCRN's features for %d of %d videos.", len(complete), len(video_ids))
    return len(complete)


@contextmanager
def _rows(
    path: Path, name: str, spec: FeatureSpec, video_ids: Collection[str]
) -> Iterator[tuple[list[tuple[int, str]], Any]]:
    """The row of each of the videos, by this file's own ids, and the file's array."""
    try:
        import h5py
    except ImportError as error:
        raise OSError("Importing HCRN's features needs h5py: pip install h5py") from error
    if not h5py.is_hdf5(path):
        raise ValueError(f"{path} is not an HDF5 file. A download in parts must be joined first.")
    with h5py.File(path, "r") as file:
        if _ARRAYS[name] not in file or "ids" not in file:
            raise ValueError(f"{path} is not HCRN's {name} file: it lacks `{_ARRAYS[name]}` or `ids`.")
        features, ids = file[_ARRAYS[name]], file["ids"][:].tolist()
        expected = (len(ids), spec.num_clips, spec.frames_per_clip)[: 3 if name == "appearance" else 2]
        if features.shape[:-1] != expected:
            raise ValueError(
                f"{path} holds features of shape {features.shape}, and the recipe needs {(*expected, 2048)}."
            )
        rows = [(row, str(video_id)) for row, video_id in enumerate(ids) if str(video_id) in video_ids]
        if not rows:
            raise ValueError(f"None of the {len(ids):,} ids in {path} is one of the table's videos.")
        yield rows, features


def _copy(rows: list[tuple[int, str]], features: Any, cache: FeatureCache, name: str, benchmark: str) -> set[str]:
    """Return the videos that have features. HCRN stores zeros for a video that it could not read."""
    good: set[str] = set()
    with cache.writing() as writer, progress_bar(f"Importing {name}", len(rows)) as progress:
        for row, video_id in rows:
            progress.update()
            if video_id in good:
                continue
            with np.errstate(over="ignore"):
                value = features[row].astype(np.float16)
            entry = cache.find(video_id, Span(), benchmark)
            if value.any() and np.isfinite(value).all():
                good.add(video_id)
                if entry is None or not np.array_equal(np.asarray(cache.load(entry)), value):
                    writer.add(video_id, Span(), benchmark, value)
            elif entry is None:
                fault = "are not finite" if value.any() else "are all zeros, which means that HCRN could not read it"
                writer.add(video_id, Span(), benchmark, UnreadableVideo(f"its {name} features {fault}"))
    return good
