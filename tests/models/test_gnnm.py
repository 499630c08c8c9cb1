import numpy as np
import pytest
import torch
from tiny import DEVICES, THINGS, encoder_config, make_tokenizer
from transformers import AutoModel, AutoProcessor

from mmft_hf import FeatureSpec, GenericModule, GNNMConfig, GNNMForVideoQuestionAnswering, GNNMProcessor
from mmft_hf.modeling.gnnm_features import shift_scenes

TASKS = ["open_ended", "count", "multiple_choice"]
SHAPES = {"num_clips": 3, "frames_per_clip": 2}


def build(task, **options):
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "appearance_size": 6, "motion_size": 5, "vocab_size": 40, "word_size": 8}
    config = GNNMConfig(task=task, id2label=dict(enumerate(THINGS[:3])), **SHAPES, **sizes | options)
    processor = GNNMProcessor.from_config(config, make_tokenizer(), feature_spec=FeatureSpec(**SHAPES))
    return GNNMForVideoQuestionAnswering(config).eval(), processor


def questions(task):
    """Three questions on two videos."""
    chance = np.random.default_rng(0)
    appearance, motion = (list(chance.normal(size=shape).astype(np.float16)) for shape in ((2, 3, 2, 6), (2, 3, 5)))
    return {
        "question": ["what is there?", "who?", "what is the red hat?"],
        "choices": [THINGS[:2], THINGS[1:5], ["a red cat", "egg", "boat"]] if task == "multiple_choice" else [[]] * 3,
        "appearance": [appearance[video] for video in (0, 1, 0)],
        "motion": [motion[video] for video in (0, 1, 0)],
    }


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"share_modules": True, "middle_attention": "components"},
        {"hidden_size": 0},
        {"encoder_config": encoder_config()},
    ],
    ids=["default", "shared", "text alone", "encoder"],
)
def test_a_batch_equals_its_questions_alone_and_reloads(task, options, device, tmp_path):
    model, processor = build(task, **options)
    batch = questions(task)
    output = model.to(device).train()(**processor(**batch).to(device), labels=torch.tensor([1, 2, 0], device=device))
    output.loss.backward()
    assert not [name for name, parameter in model.named_parameters() if parameter.grad is None]
    logits = model.eval()(**processor(**batch).to(device)).logits.cpu()

    model.save_pretrained(tmp_path)
    processor.save_pretrained(tmp_path)
    model, processor = AutoModel.from_pretrained(tmp_path), AutoProcessor.from_pretrained(tmp_path)
    for row in range(3):
        alone = model(**processor(**{name: column[row] for name, column in batch.items()})).logits[0]
        torch.testing.assert_close(logits[row, : len(alone)], alone, atol=1e-4, rtol=0)


def test_a_video_goes_into_a_batch_once_and_its_weights_come_out_for_each_choice():
    model, processor = build("multiple_choice")
    inputs = processor(**questions("multiple_choice"))
    assert (len(inputs.appearance), inputs.video_index.tolist()) == (2, [0, 1, 0])
    output = model(**inputs, output_attentions=True)
    assert (output.clip_weights.shape, output.frame_weights.shape) == ((3, 4, 3), (3, 4, 3, 2))


@pytest.mark.parametrize(
    ("task", "share", "count"), [("count", False, 4), ("multiple_choice", False, 6), ("multiple_choice", True, 2)]
)
def test_number_of_modules(task, share, count):
    assert sum(isinstance(it, GenericModule) for it in build(task, share_modules=share)[0].modules()) == count


@pytest.mark.parametrize("task", TASKS)
def test_the_warm_up_sees_no_question(task):
    model, processor = build(task, two_stage=True)
    batch = questions(task)
    for use_question in (True, False):
        first, second = (
            model(**processor(**batch | {"question": [text] * 3}), use_question=use_question).logits
            for text in ("who?", "what?")
        )
        assert torch.equal(first, second) != use_question


def test_losses():
    model, _ = build("multiple_choice")
    logits = torch.tensor([[2.0, 0.5, 1.5], [0.0, 1.0, -torch.inf]])
    assert model._loss(logits, torch.tensor([0, 0])).item() == pytest.approx((0 + 0.5 + 2) / 2)
    model, _ = build("count", count_range=[1, 10])
    assert model._loss(torch.tensor([[1.5], [4.0]]), torch.tensor([0, 2])).item() == pytest.approx((0.25 + 4) / 2)


@pytest.mark.parametrize("task", TASKS)
def test_each_decoder_learns_from_the_video(task):
    """Every video shows a flash in one of its three clips, and the answer is which."""
    model, processor = build(task, dropout=0.0)
    chance = np.random.default_rng(0)

    def draw(size):
        labels = chance.integers(3, size=size)
        appearance = chance.normal(scale=0.2, size=(size, 3, 2, 6))
        appearance[range(size), labels] += 2
        choices = [THINGS[:3] if task == "multiple_choice" else []] * size
        inputs = processor(["what?"] * size, choices, appearance=appearance, motion=np.zeros((size, 3, 5)))
        return inputs, torch.from_numpy(labels)

    optimizer = torch.optim.Adam(model.parameters(), 5e-3)
    for _ in range(120):
        inputs, labels = draw(16)
        model(**inputs, labels=labels).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    inputs, labels = draw(100)
    logits = model(**inputs).logits
    assert ((logits[:, 0].round() if task == "count" else logits.argmax(dim=1)) == labels).float().mean() > 0.9


def test_wrong_features_are_named():
    model, processor = build("count")
    with pytest.raises(ValueError, match="needs motion"):
        processor("what?", appearance=np.zeros((3, 2, 6)))
    with pytest.raises(ValueError, match=r"`appearance` has shape \(6, 6\)"):
        processor("what?", appearance=np.zeros((6, 6)), motion=np.zeros((3, 5)))
    with pytest.raises(ValueError, match="features of the shapes"):
        model(**processor("what?", appearance=np.zeros((3, 2, 7)), motion=np.zeros((3, 5))))


def test_scene_noise_moves_each_videos_mean_and_only_in_training():
    torch.manual_seed(0)
    appearance = torch.randn(4, 3, 2, 6)
    shift = shift_scenes(appearance, 0.7) - appearance
    torch.testing.assert_close(shift, shift[:, :1, :1].expand_as(shift))
    assert shift.all() and torch.equal(shift_scenes(appearance[:1], 0.7), appearance[:1])

    (plain, processor), (noisy, _) = (build("count", dropout=0.0, scene_noise=noise) for noise in (0.0, 0.7))
    inputs = processor(**questions("count"))
    assert torch.equal(plain(**inputs).logits, noisy(**inputs).logits)
    assert not torch.equal(plain.train()(**inputs).logits, noisy.train()(**inputs).logits)


def test_motion_scale_is_a_factor_on_the_motion_features():
    (plain, processor), (faint, _) = (build("count", motion_scale=scale) for scale in (1.0, 0.25))
    inputs = processor(**questions("count"))
    torch.testing.assert_close(faint(**inputs).logits, plain(**inputs | {"motion": inputs.motion / 4}).logits)
