"""Real processes: two at once, and ones that get killed."""

import json
from pathlib import Path

import pytest
import torch
from launching import python, two_processes
from safetensors.torch import load_file
from tiny import make_encoder, run

from mmft_hf.files import read_json

LAUNCHED = Path(__file__).with_name("launched.py")
TWO_STAGES = ["--first_stage_epochs", 1, "--num_train_epochs", 3]


def launch(launcher, commands):
    commands = [command | {"arguments": list(map(str, command["arguments"]))} for command in commands]
    python(*launcher, LAUNCHED, json.dumps(commands))


def weights(folder):
    return load_file(folder / "model.safetensors")


def test_two_processes_and_accumulation_train_as_one_process_does(mmft, gnnm, tmp_path):
    encoder = make_encoder(tmp_path / "encoder", hidden_dropout_prob=0, attention_probs_dropout_prob=0)
    # Adam scales a gradient that is mere rounding error up to a full step, unless its epsilon is large.
    steady = ["--adam_epsilon", 1e-3, "--learning_rate", 1e-3, "--use_cpu"]
    cases = {
        "mmft": [*mmft, *steady, "--encoder", encoder, "--fusion_dropout", 0],
        "frozen": [
            *mmft,
            *steady,
            "--encoder",
            encoder,
            "--fusion_dropout",
            0,
            "--freeze_encoders",
            "--objective",
            "joint",
        ],
        "gnnm": [
            *gnnm,
            *steady,
            *TWO_STAGES,
            "--dropout",
            0,
            "--scene_noise=0",
            "--feature_dropout",
            0,
            "--share_modules",
            "--gradient_checkpointing",
        ],
    }

    def command(name, way, batch_size, accumulation):
        sizes = ["--per_device_train_batch_size", batch_size, "--gradient_accumulation_steps", accumulation]
        return ["train", *cases[name], *sizes, "--output_dir", tmp_path / name / way]

    def predictions(file):  # 13 questions
        return [
            "evaluate",
            tmp_path / "mmft/two",
            *mmft[1:3],
            "--precision",
            "float32",
            "--predictions",
            tmp_path / file,
        ]

    commands = [command(name, "two", 2, 2) for name in cases]
    launch(two_processes(), [{"arguments": arguments} for arguments in (*commands, predictions("two.jsonl"))])
    for name in cases:
        run(*command(name, "one", 8, 1))
        run(*command(name, "accumulated", 2, 4))
        assert read_json(tmp_path / name / "two/metrics.json")["training"]["processes"] == 2
        for way in ("two", "accumulated"):
            torch.testing.assert_close(
                weights(tmp_path / name / way), weights(tmp_path / name / "one"), atol=1e-5, rtol=0
            )
    run(*predictions("one.jsonl"))
    one, two = (
        [json.loads(line) for line in (tmp_path / file).read_text().splitlines()] for file in ("one.jsonl", "two.jsonl")
    )
    assert len(two) == 13
    assert [(row["id"], row["prediction"]) for row in one] == [(row["id"], row["prediction"]) for row in two]


def test_killed_runs_resume_to_the_same_weights(mmft, gnnm, tmp_path):
    step, saving = "mmft_hf.training.trainer.VideoQATrainer.training_step", "transformers.Trainer._save_rng_state"
    two_stages = [*gnnm, *TWO_STAGES, "--save_steps", 3, "--use_cpu"]  # four steps an epoch
    cases = {
        "within an epoch": (two_stages, [step, 8]),
        "at the boundary": (two_stages, [step, 5]),
        "saving at the boundary": (two_stages, [saving, 2]),
        "saving the model": (two_stages, ["mmft_hf.data.seen.SeenVideos.write", 1]),
        "mmft": ([*mmft, "--save_steps", 1, "--use_cpu"], [saving, 3]),
    }
    commands = {name: ["train", *arguments, "--output_dir", tmp_path / name] for name, (arguments, _) in cases.items()}
    launch([], [{"arguments": commands[name], "kill": kill} for name, (_, kill) in cases.items()])

    with pytest.raises(SystemExit, match="unfinished run that differs in seed"):
        run(*commands["mmft"], "--seed", 7)
    for name, (arguments, _) in cases.items():
        assert list((tmp_path / name).glob("checkpoint-*/whole"))
        run(*commands[name])
        run("train", *arguments, "--output_dir", tmp_path / "unbroken", "--overwrite")
        torch.testing.assert_close(
            weights(tmp_path / name), weights(tmp_path / "unbroken"), atol=1e-6, rtol=0, msg=name
        )
