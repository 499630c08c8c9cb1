import numpy as np
import pytest
from media_samples import write_video
from PIL import ImageColor
from tiny import make_clips

import mmft_hf
from mmft_hf.media.backbones import ImageBackbone
from mmft_hf.media.pretrained import ModelSource
from mmft_hf.moments import finding


def frames_of(*parts):
    """Ten frames for each second of each (colour, seconds)."""
    colours = np.array([ImageColor.getrgb(colour) for colour, seconds in parts for _ in range(10 * seconds)], np.uint8)
    return np.broadcast_to(colours[:, None, None], (len(colours), 16, 16, 3))


@pytest.fixture(scope="session")
def colours(tmp_path_factory, quick, siglip):
    """The folder of a run that names the colour of a clip of one second."""
    folder = make_clips(tmp_path_factory.mktemp("colours"))
    table = mmft_hf.prepare(folder / "questions.csv", folder / "table")
    mmft_hf.train("gnnm-small", table, folder / "run", **quick, search_model=siglip)
    return folder / "run"


@pytest.fixture
def long_video(tmp_path):
    """Blue, but for green from 0:40 to 0:50 and red from 1:30 to 1:40."""
    parts = ("blue", 40), ("lime", 10), ("blue", 40), ("red", 10), ("blue", 20)
    return write_video(tmp_path / "long.mp4", frames_of(*parts), options={"preset": "ultrafast", "g": "20"})


@pytest.fixture
def knows_grass_and_fire(siglip, monkeypatch):
    """A text tower by which "grass" looks like a green frame, and "fire" like a red one."""
    pixels = dict(enumerate(frames_of(("lime", 1), ("red", 1))[::10]))
    vectors = ImageBackbone(ModelSource(str(siglip))).encode(pixels, np.arange(2)[:, None]).astype(float)
    grass, fire = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    def embed(name, spec, texts, options):
        return np.array([grass * ("grass" in text) + fire * ("fire" in text) for text in texts])

    monkeypatch.setattr(finding, "embed_texts", embed)
