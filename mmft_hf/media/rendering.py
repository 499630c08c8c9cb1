"""A decoded frame as a player shows it: upright, in its own colours, and in standard dynamic range."""

from collections import defaultdict
from functools import cache
from typing import Any

import av
import numpy as np
from av.video.reformatter import Colorspace, ColorTrc, VideoReformatter

from mmft_hf.media.frames import Size, UnreadableVideo

_PQ, _HLG = ColorTrc.SMPTE2084, ColorTrc.ARIB_STD_B67
_UNTAGGED = (2, 3)  # H.273's matrices "unspecified" and "reserved"
_BT2020_TO_BT709 = np.array([[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]], "f")
_BT2020_LUMINANCE = np.array([0.2627, 0.678, 0.0593], "f")
_WHITE = 203  # nits: HDR's reference white (BT.2408)
_KNEE = 0.8  # light above this share of white is compressed, and not clipped


class Renderer:
    """For the frames of one stream, of which this is one."""

    def __init__(self, frame: av.VideoFrame, pixel_aspect: float) -> None:
        self._pixel_aspect, self._scalers = pixel_aspect, defaultdict[Size, VideoReformatter](VideoReformatter)
        matrix = frame.side_data.get("DISPLAYMATRIX")
        a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist() if matrix else (1, 0, 0, 0, 1)
        self._transposed, self._mirrored = abs(b) > abs(a), a * d < b * c
        self._steps = tuple(-1 if it < 0 else 1 for it in ((b, c) if self._transposed else (d, a)))  # down, and across

    def is_plain(self, frame: av.VideoFrame) -> bool:
        """Whether FFmpeg's default conversion and a rotation are all that it takes."""
        return not (self._mirrored or _is_hdr(frame) or _guessed_matrix(frame) == Colorspace.ITU709)

    def __call__(self, frame: av.VideoFrame, size: Size) -> np.ndarray:
        shape = size.of(frame.width * self._pixel_aspect, frame.height)
        options: dict[str, Any] = {"src_colorspace": _guessed_matrix(frame), "interpolation": "BICUBIC", "threads": 1}
        try:
            scaled = self._scalers[size].reformat(frame, *shape, "rgb48le" if _is_hdr(frame) else "rgb24", **options)
        except (av.FFmpegError, ValueError) as error:
            colours = f"{frame.format.name} with the H.273 matrix {frame.colorspace}"
            raise UnreadableVideo(f"FFmpeg cannot convert its colour space, {colours}") from error
        pixels = _tone_mapped(scaled.to_ndarray(), frame.color_trc) if _is_hdr(frame) else scaled.to_ndarray()
        down, across = self._steps
        return (pixels.swapaxes(0, 1) if self._transposed else pixels)[::down, ::across].copy()


def _is_hdr(frame: av.VideoFrame) -> bool:
    return frame.color_trc in (_PQ, _HLG)


def _guessed_matrix(frame: av.VideoFrame) -> Colorspace | None:
    """Where a file names none, players go by the size."""
    if frame.colorspace not in _UNTAGGED or frame.format.is_rgb or frame.format.has_palette:
        return None
    if _is_hdr(frame):
        return Colorspace.BT2020
    return Colorspace.ITU709 if frame.width >= 1280 or frame.height > 576 else Colorspace.ITU601


def _tone_mapped(pixels: np.ndarray, transfer: int) -> np.ndarray:
    """16-bit BT.2100 to bytes of BT.709. FFmpeg's own mapping spends seconds on a table for each size, and clips."""
    light = _linear_light(transfer)[pixels]
    if transfer == _HLG:  # from the scene's light to that of a display of 1,000 nits
        light *= 1000 * (light @ _BT2020_LUMINANCE)[..., None] ** 0.2
    light = (light @ _BT2020_TO_BT709.T / _WHITE).clip(0)
    peak = light.max(axis=-1, keepdims=True).clip(_KNEE)
    light *= (_KNEE + (1 - _KNEE) * np.tanh((peak - _KNEE) / (1 - _KNEE))) / peak
    return (255 * light ** (1 / 2.4)).round().astype(np.uint8)


@cache
def _linear_light(transfer: int) -> np.ndarray:
    """For each 16-bit value: PQ's nits, or HLG's share of the scene's peak."""
    signal = np.linspace(0, 1, 2**16)
    if transfer == _HLG:
        bright = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
        return np.where(signal <= 0.5, signal**2 / 3, bright).astype("f")
    power = signal ** (1 / 78.84375)
    return (10_000 * ((power - 0.8359375).clip(0) / (18.8515625 - 18.6875 * power)) ** (1 / 0.1593017578)).astype("f")
