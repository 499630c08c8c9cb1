import argparse
from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers as hf
from media_samples import numbered, processor_for
from tiny import save_with_imagenet_statistics

from mmft_hf.acceleration import frozen
from mmft_hf.media import pretrained
from mmft_hf.media.backbones import ImageBackbone
from mmft_hf.media.kinds import difference_motion
from mmft_hf.media.reader import extract
from mmft_hf.media.resnext import ResNeXt101, load_resnext

TINY = {"hidden_size": 24, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
VISION = TINY | {"image_size": 32, "patch_size": 8}
FRAMES = np.random.default_rng(0).integers(0, 256, (6, 32, 32, 3), np.uint8)
PIXELS = (torch.tensor(FRAMES / 255).float() - torch.tensor([0.485, 0.456, 0.406])) / torch.tensor(
    [0.229, 0.224, 0.225]
)
PIXELS = PIXELS.permute(0, 3, 1, 2)

IMAGE_MODELS = {
    "resnet": (
        lambda: hf.ResNetForImageClassification(hf.ResNetConfig(embedding_size=8, hidden_sizes=[16], depths=[2])),
        lambda model: model.resnet(PIXELS).pooler_output.flatten(1),
    ),
    "dinov2": (lambda: hf.Dinov2Model(hf.Dinov2Config(**VISION)), lambda model: model(PIXELS).pooler_output),
    "vit without a pooler": (
        lambda: hf.ViTForImageClassification(hf.ViTConfig(**VISION)),
        lambda model: model.vit(PIXELS).last_hidden_state[:, 0],
    ),
    "clip": (
        lambda: hf.CLIPModel(hf.CLIPConfig(vision_config=VISION, text_config=TINY, projection_dim=12)),
        lambda model: model.get_image_features(PIXELS).pooler_output,
    ),
    "siglip": (
        lambda: hf.SiglipModel(hf.SiglipConfig(vision_config=VISION, text_config=TINY)),
        lambda model: model.get_image_features(PIXELS).pooler_output,
    ),
}


def with_random_statistics(model):
    for module in model.modules():
        if hasattr(module, "running_var"):
            module.running_mean.normal_(0, 0.1)
            module.running_var.uniform_(0.5, 1.5)
    return model.eval().requires_grad_(False)


@pytest.fixture
def float32(monkeypatch):
    torch.manual_seed(0)
    monkeypatch.setattr(frozen, "default_dtype", lambda device: torch.float32)


@pytest.mark.parametrize("kind", IMAGE_MODELS)
def test_appearance_is_the_models_pooled_embedding(tmp_path, spec, float32, kind):
    make, embed = IMAGE_MODELS[kind]
    model = with_random_statistics(make())
    save_with_imagenet_statistics(model, tmp_path)
    spec = replace(spec, appearance_backbone=str(tmp_path))
    appearance = extract(FRAMES, processor_for(spec))["appearance"]
    np.testing.assert_allclose(appearance.reshape(6, -1), embed(model), atol=3e-3, rtol=3e-3)
    assert extract(FRAMES, processor_for(replace(spec, image_size=48)))["appearance"].shape == appearance.shape
    loaded = ImageBackbone(pretrained.ModelSource(str(tmp_path), "")).model
    assert not any("text" in name for name in loaded.state_dict())


@pytest.mark.parametrize("kind", IMAGE_MODELS)
def test_bfloat16_and_its_own_attention_give_nearly_the_same(tmp_path, spec, monkeypatch, kind):
    monkeypatch.setattr(frozen, "default_dtype", lambda device: torch.bfloat16)
    make, embed = IMAGE_MODELS[kind]
    torch.manual_seed(0)
    model = with_random_statistics(make())
    for weight in model.parameters():
        weight += 0.1 * torch.randn_like(weight)  # as it starts, a model attends to everything alike
    save_with_imagenet_statistics(model, tmp_path)
    appearance = extract(FRAMES, processor_for(replace(spec, appearance_backbone=str(tmp_path))))["appearance"]
    np.testing.assert_allclose(appearance.reshape(6, -1), embed(model), atol=0.05, rtol=0.03)


@pytest.mark.parametrize(
    "make",
    [
        lambda: hf.VideoMAEModel(hf.VideoMAEConfig(**VISION, num_frames=4)),
        lambda: hf.TimesformerModel(hf.TimesformerConfig(**VISION, num_frames=4)),
        lambda: hf.VivitModel(hf.VivitConfig(**TINY, image_size=32, num_frames=4, tubelet_size=[2, 8, 8])),
        lambda: hf.VJEPA2Model(hf.VJEPA2Config(**VISION, crop_size=32, frames_per_clip=4, pred_num_hidden_layers=1)),
    ],
)
def test_motion_from_a_video_model(tmp_path, spec, make):
    save_with_imagenet_statistics(make(), tmp_path)
    motion = extract(numbered(20), processor_for(replace(spec, motion_backbone=str(tmp_path))))["motion"]
    assert motion.shape == (2, 24) and not np.array_equal(*motion)
    with pytest.raises(ValueError, match="must be an image model"):
        extract(FRAMES, processor_for(replace(spec, appearance_backbone=str(tmp_path))))


def test_the_wrong_kind_of_model_is_refused(spec, tiny_resnet):
    for field, name in {"motion_backbone": "motion", "detector": "concepts"}.items():
        with pytest.raises(ValueError, match="must be"):
            extract(FRAMES, processor_for(replace(spec, **{field: tiny_resnet}), [name]))
    with pytest.raises(OSError, match="neither a folder nor"):
        extract(FRAMES, processor_for(replace(spec, appearance_backbone="/no/such/folder")))


def test_each_distinct_frame_is_encoded_once(spec, monkeypatch):
    sizes, forward = [], ImageBackbone.forward
    monkeypatch.setattr(ImageBackbone, "forward", lambda self, x: sizes.append(len(x)) or forward(self, x))
    extract(numbered(5, 77), processor_for(replace(spec, num_clips=8, frames_per_clip=16, sampling="consecutive")))
    assert sum(sizes) == 5


def test_differences_see_direction_and_amount():
    a, b = np.random.default_rng(0).normal(size=(2, 5))
    still, forth, back, there_and_back = difference_motion(np.array([[a, a, a], [a, a, b], [b, a, a], [a, b, a]]))
    assert not still.any()
    assert np.array_equal(forth[:5], -back[:5]) and forth[:5].all()
    assert not there_and_back[:5].any() and (there_and_back[5:] > forth[5:]).all()
    assert difference_motion(np.array([[a], [b]]))[1].all()


def test_resnext_reads_its_authors_file(tmp_path, spec):
    torch.manual_seed(0)
    model = with_random_statistics(ResNeXt101())
    assert sum(weight.numel() for weight in model.parameters()) == 47_521_216  # the published one, less its classifier
    weights = {f"module.{name}": value for name, value in model.state_dict().items() if "num_batches" not in name}
    assert weights["module.layer3.22.conv2.weight"].shape == (512, 16, 3, 3, 3)
    assert weights["module.layer4.0.downsample.0.weight"].shape == (2048, 1024, 1, 1, 1)
    content = {"epoch": 1, "state_dict": weights | {"module.fc.bias": torch.zeros(400)}}
    torch.save(content, file := tmp_path / "kinetics.pth", _use_new_zipfile_serialization=False)

    frames = np.random.default_rng(0).integers(0, 256, (16, 112, 112, 3), np.uint8)
    spec = replace(spec, num_clips=1, sampling="consecutive", motion_backbone="resnext101")
    motion = extract(frames, processor_for(spec), motion_weights=file)["motion"]
    expected = model(torch.tensor(frames).float().permute(3, 0, 1, 2)[None]).numpy()
    assert np.linalg.norm(motion - expected) < 0.02 * np.linalg.norm(expected)
    with pytest.raises(ValueError, match="--motion-weights"):
        extract(frames, processor_for(spec))
    with pytest.raises(ValueError, match="not the model that the features were made with"):
        extract(frames, processor_for(replace(spec, revisions={"resnext101": "sha256:0"})), motion_weights=file)


@pytest.mark.parametrize("zipped", [True, False])
@pytest.mark.parametrize("content", [{"state_dict": {}}, argparse.Namespace(), [1]])
def test_other_weight_files_are_refused(tmp_path, content, zipped):
    torch.save(content, tmp_path / "other.pth", _use_new_zipfile_serialization=zipped)
    with pytest.raises(ValueError, match="does not hold the weights"):
        load_resnext(tmp_path / "other.pth")
