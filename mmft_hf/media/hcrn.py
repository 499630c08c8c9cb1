"""HCRN's released HDF5 features, copied into the store."""

import logging
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ..modeling.feature_spec import FeatureSpec
from ..modeling.formats import VideoInput
from .frames import UnreadableVideo
from .provenance import FEATURES, RESNEXT, settings_of
from .sampling import WHOLE
from .store import IMPORTED, Shelf, Store
from .work import progress_bar

if TYPE_CHECKING:
    from ..datasets_scripts.table import Table

logger = logging.getLogger(__name__)

_ARRAYS = {"appearance": "resnet_features", "motion": "resnext_features"}
_SETTINGS = {"sampling": "consecutive", "frames_per_clip": 16, "image_size": 224, "motion_backbone": RESNEXT}


def import_hcrn(
    table: "Table", spec: FeatureSpec, appearance_h5: str | Path, motion_h5: str | Path, store: str | Path | None = None
) -> int:
    """Copy the rows of the table's videos, and return how many videos then have both kinds of features.

    Any recipe with this `spec` finds them from then on. A second import writes only the rows that differ.
    """
    wrong = [f"{key}: {value}" for key, value in _SETTINGS.items() if getattr(spec, key) != value]
    if not re.search(r"resnet-?101", spec.appearance_backbone.lower()):
        wrong.append("appearance_backbone: microsoft/resnet-101")
    if wrong:
        raise ValueError(f"HCRN's features were not made as this recipe says. They need {', '.join(wrong)}.")

    shelves, complete = Store(store or table.default_store), set(table.videos)
    with ExitStack() as stack:  # both files are checked before either is copied
        files = zip(FEATURES, (appearance_h5, motion_h5), strict=True)
        opened = {name: stack.enter_context(_rows(Path(file), name, spec, table)) for name, file in files}
        for name, (rows, features) in opened.items():
            complete &= _copy(rows, features, shelves.shelf(settings_of(spec, name), IMPORTED), name, table.name)
    logger.info("The store has HCRN's features for %d of %d videos.", len(complete), len(table.videos))
    return len(complete)


@contextmanager
def _rows(
    path: Path, name: VideoInput, spec: FeatureSpec, table: "Table"
) -> Iterator[tuple[list[tuple[int, str]], Any]]:
    """The row of each of the table's videos, by this file's own ids, and the file's array."""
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
        rows = [(row, str(video_id)) for row, video_id in enumerate(ids) if str(video_id) in table.videos]
        if not rows:
            raise ValueError(f"None of the {len(ids):,} ids in {path} is one of the table's videos.")
        yield rows, features


def _copy(rows: list[tuple[int, str]], features: Any, shelf: Shelf, name: str, benchmark: str) -> set[str]:
    """Return the videos that have features. HCRN stores zeros for a video that it could not read."""
    good: set[str] = set()
    with shelf.writing() as writer, progress_bar(f"Importing {name}", len(rows)) as progress:
        for row, video_id in rows:
            progress.update()
            if video_id in good:
                continue
            with np.errstate(over="ignore"):
                value = features[row].astype(np.float16)
            entry = shelf.find(video_id, WHOLE, benchmark)
            if value.any() and np.isfinite(value).all():
                good.add(video_id)
                if entry is None or not np.array_equal(np.asarray(shelf.load(entry)), value):
                    writer.add(video_id, WHOLE, benchmark, value)
            elif entry is None:
                fault = "are not finite" if value.any() else "are all zeros, which means that HCRN could not read it"
                writer.add(video_id, WHOLE, benchmark, UnreadableVideo(f"its {name} features {fault}"))
    return good
