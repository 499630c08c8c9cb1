"""Videos as timed sequences of upright RGB frames, and the two kinds that need no decoder."""

import hashlib
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageOps

VideoLike = str | os.PathLike[str] | Sequence[Any] | np.ndarray
"""A video file, a folder of frames, or decoded frames (PIL images, arrays or tensors)."""

MAX_FRAMES = 5_000_000  # 46 hours at 30 frames a second
MAX_PIXELS = 8192 * 8192
IMAGE_SUFFIXES = (".bmp", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp")


class UnreadableVideo(ValueError):
    """The fault lies with one video, so that work on others can go on. The message gives the cause alone.

    ```python
    raise UnreadableVideo("it has no sound")
    ```
    """


class Size(NamedTuple):
    """A square of this side, or with `keep_shape` this shorter side (less if the longer would pass twice that).

    ```python
    Size(224), Size(480, keep_shape=True)
    ```
    """

    side: int
    keep_shape: bool = False

    def of(self, width: float, height: float) -> tuple[int, int]:
        if not self.keep_shape:
            return self.side, self.side
        scale = min(self.side / min(width, height), 2 * self.side / max(width, height))
        return max(1, round(width * scale)), max(1, round(height * scale))


Pixels = dict[int, np.ndarray]
"""Frames of one size by their index, each (height, width, 3) bytes."""


class Frames(ABC):
    """A video's frames. `times` holds the second at which each one appears; the last ends at `duration`.

    `key_frames` are the indices of those that are read without decoding any other.
    """

    times: np.ndarray
    duration: float
    key_frames: np.ndarray

    @abstractmethod
    def is_plain(self) -> bool:
        """Whether its clock, orientation and colours need no care, so that every release has read it alike."""

    @abstractmethod
    def _pictures(self, indices: list[int]) -> Iterator[Callable[[Size], np.ndarray]]:
        """For each of the ascending indices, a function that renders that frame."""

    def read(self, wanted: Mapping[Size, Collection[int]]) -> dict[Size, Pixels]:
        """Render the wanted frames at each size, in one pass that keeps no others."""
        indices = sorted(set().union(*wanted.values()))
        pixels: dict[Size, Pixels] = {size: {} for size in wanted}
        for index, render in zip(indices, self._pictures(indices), strict=True):
            for size in wanted:
                if index in wanted[size]:
                    pixels[size][index] = render(size)
        return pixels

    def stream(self, indices: list[int], size: Size) -> Iterator[np.ndarray]:
        """The frames at ascending indices, one at a time."""
        return (render(size) for render in self._pictures(indices))


class Stills(Frames):
    """Image files or decoded frames, at a constant rate."""

    def __init__(self, frames: Any, rate: float) -> None:
        if not hasattr(frames, "__len__"):
            raise UnreadableVideo(f"it is a {type(frames).__name__}, not a path or a sequence of frames")
        if not 0 < len(frames) <= MAX_FRAMES:
            raise UnreadableVideo(f"it has {len(frames):,} frames, where 1 to {MAX_FRAMES:,} can be read")
        self.frames = frames
        self.times = np.arange(len(frames)) / rate
        self.duration, self.key_frames = len(frames) / rate, np.arange(len(frames))

    def is_plain(self) -> bool:
        with Image.open(self.frames[0]) as image:
            return not _is_deep(image)

    def _pictures(self, indices: list[int]) -> Iterator[Callable[[Size], np.ndarray]]:
        for index in indices:
            yield partial(_resized, as_image(self.frames[index]))

    def content_hash(self) -> bytes:
        content = hashlib.sha256()
        for frame in self.frames:
            image = as_image(frame)
            content.update(f"{image.size}".encode() + image.tobytes())
        return content.digest()


def _resized(image: Image.Image, size: Size) -> np.ndarray:
    return np.asarray(image.resize(size.of(*image.size), Image.Resampling.BICUBIC))


def _is_deep(image: Image.Image) -> bool:
    """Pillow would clip such an image's values, where it scales those of 16-bit colour."""
    return image.mode.startswith(("I", "F"))


def as_image(frame: Any) -> Image.Image:
    """An RGB image from a file, an image, or an array or tensor with its channels first or last."""
    if isinstance(frame, Path):
        try:
            with Image.open(frame) as image:
                if image.width * image.height > MAX_PIXELS:
                    raise OSError(f"it has more than {MAX_PIXELS:,} pixels")
                return as_image(ImageOps.exif_transpose(image))
        except (OSError, UnreadableVideo, Image.DecompressionBombError) as error:
            raise UnreadableVideo(f"its frame {frame.name} cannot be read ({error})") from error
    if isinstance(frame, Image.Image):
        if not _is_deep(frame):
            return frame.convert("RGB")
        frame = np.asarray(frame, np.float32)[..., None] / (1 if frame.mode == "F" else 2**16 - 1)

    array = np.asarray(frame.cpu() if hasattr(frame, "cpu") else frame)
    if array.ndim == 3 and array.shape[2] not in (1, 3, 4):
        array = array.transpose(1, 2, 0)
    if array.ndim != 3 or array.shape[2] not in (1, 3, 4) or not array.size or array.dtype.kind not in "fiu":
        raise UnreadableVideo(f"a frame must be an image or a (height, width, 3) array, not of shape {np.shape(frame)}")
    if array.dtype != np.uint8:
        top = 1 if array.dtype.kind == "f" else 2**16 - 1 if array.dtype == np.uint16 else 255
        if not (array.min() >= 0 and array.max() <= top):
            raise UnreadableVideo(f"the values of a {array.dtype} frame must lie between 0 and {top}")
        array = (array * (255 / top)).round().astype(np.uint8)
    return Image.fromarray(array[..., 0] if array.shape[2] == 1 else array).convert("RGB")


def frame_files(folder: Path) -> list[Path]:
    """A folder's images in natural order, in which 2.jpg comes before 10.jpg."""
    files = [file for file in folder.iterdir() if file.suffix.lower() in IMAGE_SUFFIXES and file.name[0] != "."]
    return sorted(files, key=lambda file: re.sub(r"\d+", lambda digits: digits[0].zfill(20), file.name))


def as_path(video: VideoLike | None) -> Path | None:
    """Where a video lies, or None for decoded frames."""
    return Path(video).expanduser() if isinstance(video, str | os.PathLike) else None
