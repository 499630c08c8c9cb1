import pytest
import torch
import transformers
from tiny import save_with_imagenet_statistics

from mmft_hf.media.extraction import Extractor
from mmft_hf.modeling.feature_spec import FeatureSpec


@pytest.fixture(scope="session")
def tiny_resnet(tmp_path_factory):
    torch.manual_seed(0)
    folder = tmp_path_factory.mktemp("resnet")
    config = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[16], depths=[1])
    return str(save_with_imagenet_statistics(transformers.ResNetModel(config), folder))


@pytest.fixture
def spec(tiny_resnet):
    return FeatureSpec(num_clips=2, frames_per_clip=3, image_size=32, appearance_backbone=tiny_resnet)


@pytest.fixture
def extracted(monkeypatch):
    """The videos that get extracted during a test."""
    videos, run = [], Extractor.run

    def recording(self, jobs):
        videos.extend(getattr(video, "name", "frames") for video, _ in jobs)
        return run(self, jobs)

    monkeypatch.setattr(Extractor, "run", recording)
    return videos
