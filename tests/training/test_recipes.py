import pytest
import torch

from mmft_hf import GNNMConfig, GNNMForVideoQuestionAnswering
from mmft_hf.commands.options import parse_settings
from mmft_hf.families import family_of
from mmft_hf.names import shipped_recipes
from mmft_hf.training.optimization import build_optimizer, build_schedule
from mmft_hf.training.recipe import Recipe
from mmft_hf.training.settings import VideoQAArguments

STEPS_PER_EPOCH = 7


@pytest.mark.parametrize("name", shipped_recipes())
def test_shipped_recipes_load(name):
    assert Recipe.load(name).model_type.startswith(name[:4])


@pytest.mark.parametrize(
    ("arguments", "name", "value"),
    [
        ("--learning-rate 1e-4", "learning_rate", 1e-4),
        ("--num_train_epochs=3", "num_train_epochs", 3.0),
        ("--streams q,s", "streams", ["q", "s"]),
        ("--streams q s", "streams", ["q", "s"]),
        ("--streams Q+V+S", "streams", ["q", "v", "s"]),
        ("--streams s", "streams", ["s"]),
        ("--fusion Product", "fusion", "product"),
        ("--fusion_skip", "fusion_skip", True),
        ("--use_time_spans False", "use_time_spans", False),
        ("--encoder_layer -4", "encoder_layer", -4),
        ("--halve_every none", "halve_every", None),
        ("--init_from 2024", "init_from", "2024"),
        ("--report_to none", "report_to", "none"),
    ],
)
def test_overrides(arguments, name, value):
    assert Recipe.load("mmft-small", parse_settings(arguments.split())).settings[name] == value


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--learnig_rate 1", "Did you mean learning_rate"),
        ("--hidden_size 8", "not a setting of mmft-bert"),
        ("--fusion sum", "fusion cannot be 'sum'"),
        ("--fusion_heads 1.5", "It takes int"),
        ("--max_length", "max_length cannot be"),
        ("--streams q,x", "streams cannot be"),
        ("stray", "Expected a setting"),
    ],
)
def test_wrong_overrides(arguments, message):
    with pytest.raises(ValueError, match=message):
        Recipe.load("mmft-small", parse_settings(arguments.split()))


def test_a_users_recipe_builds_on_another(tmp_path):
    path = tmp_path / "mine.yaml"
    path.write_text("base: gnnm-msvd\r\nLearning-Rate: 3e-4\r\n", encoding="utf-16")
    settings = Recipe.load(str(path)).settings
    assert (settings["learning_rate"], settings["halve_every"]) == (3e-4, 5)
    for text, message in [("base: mine.yaml", "its own base"), ("a: [", "not valid YAML"), ("seed: 1", "model_type")]:
        path.write_text(text)
        with pytest.raises(ValueError, match=message):
            Recipe.load(str(path))


def rates(recipe, *overrides, **config):
    """The optimizer, and the rates of the motion modules and of the rest in each epoch."""
    args = VideoQAArguments(**Recipe.load(recipe, parse_settings(overrides)).of(VideoQAArguments))
    model = GNNMForVideoQuestionAnswering(GNNMConfig(hidden_size=4, appearance_size=2, motion_size=2, **config))
    optimizer = build_optimizer(model, args, family_of(model.config).motion_modules(model))
    schedule = build_schedule(optimizer, args, STEPS_PER_EPOCH, int(args.num_train_epochs) * STEPS_PER_EPOCH)
    motion, rest = [], []
    for _ in range(int(args.num_train_epochs)):
        seen = set()
        for _ in range(STEPS_PER_EPOCH):
            seen |= {(group["motion"], group["lr"]) for group in optimizer.param_groups}
            optimizer.step()
            schedule.step()
        for is_motion, rate in seen:  # one each, if the rate holds through an epoch
            (motion if is_motion else rest).append(rate)
    assert type(optimizer) is torch.optim.Adam and not args.bf16
    assert args.max_grad_norm == (0 if recipe.startswith("mmft") else 12)
    return optimizer, motion, rest


def test_mmft_berts_paper_keeps_one_rate_and_decays_every_weight():
    optimizer, _, rest = rates("mmft-tvqa")
    assert rest == [2e-5] * 10
    assert {group["weight_decay"] for group in optimizer.param_groups} == {1e-5 / 8}  # the authors sum over a batch


def test_a_recipes_batch_is_a_total_unless_the_user_names_one_for_each_device(monkeypatch):
    def sizes(**overrides):
        args = VideoQAArguments("unused", **Recipe.load("mmft-tvqa", overrides).of(VideoQAArguments))
        return args.questions_per_step, args.per_device_train_batch_size

    monkeypatch.setattr(VideoQAArguments, "world_size", 4)
    assert [sizes(), sizes(gradient_accumulation_steps=2), sizes(per_device_train_batch_size=4)] == [
        (8, 2),
        (8, 1),
        (16, 4),
    ]


@pytest.mark.parametrize("recipe", [name for name in shipped_recipes() if name.startswith(("gnnm-ms", "gnnm-tgif"))])
def test_gnnms_paper_halves_the_rate_every_five_epochs(recipe):
    _, motion, rest = rates(recipe)
    assert motion == rest == [1e-4 / 2 ** (epoch // 5) for epoch in range(25)]


def test_the_second_stage_starts_again_and_slows_the_motion_modules():
    stages = "gnnm-msvd", "--first_stage_epochs", "6", "--num_train_epochs", "13"
    first, second = [1e-4] * 5 + [5e-5], [1e-4] * 3 + [5e-5] * 3 + [2.5e-5]
    optimizer, motion, rest = rates(*stages)
    assert rest == first + second
    assert motion == pytest.approx(first + [rate * 0.05 for rate in second])
    assert sum(p.shape == (3,) for group in optimizer.param_groups if group["motion"] for p in group["params"]) == 2
    assert rates(*stages, share_modules=True)[1:] == ([], first + second)
