"""`mmft-hf train`, in this process."""

import shutil
import zipfile

import pytest
import torch
from safetensors.torch import load_file
from tiny import DEBERTA_V3, make_encoder, make_frames_table, make_tokenizer, make_tvqa_table, run
from transformers import AutoConfig, AutoModel, AutoProcessor, SiglipImageProcessorPil

import mmft_hf
from mmft_hf.files import read_json
from mmft_hf.tasks import Task


def train(arguments, folder, *overrides):
    run("train", *arguments, "--output_dir", folder, *overrides)
    return load_file(folder / "model.safetensors")


def scripted(scores):
    """Takes the place of `question_scores` for as long as `scores` lasts."""
    real = Task.question_scores
    return lambda *arguments: real(*arguments) if (score := next(scores, None)) is None else score.numpy()[None]


def record(folder):
    return read_json(folder / "metrics.json")["training"]


def test_a_run_logs_each_stream_keeps_its_best_and_repeats_from_its_recipe(mmft, tvqa_table, tmp_path):
    weights = train(mmft, tmp_path / "run", "--num_train_epochs", 4, "--learning_rate", 1e-3, "--use_cpu")
    scored = [entry for entry in record(tmp_path / "run")["history"] if "eval_accuracy" in entry]
    assert len(scored) == 4 and {"eval_accuracy_q", "eval_accuracy_v", "eval_accuracy_s"} < set(scored[0])
    assert record(tmp_path / "run")["best_step"] == max((it["eval_accuracy"], it["step"]) for it in scored)[1]
    assert not [path for path in (tmp_path / "run").iterdir() if path.is_dir() or path.suffix == ".bin"]
    assert str(tmp_path.parent) not in (tmp_path / "run/config.json").read_text()
    torch.testing.assert_close(
        train([tmp_path / "run/recipe.yaml", "--dataset", tvqa_table], tmp_path / "again"), weights
    )


def test_word_overlap_is_fitted_on_train_and_answers_before_any_step(mmft, tmp_path):
    weights = train(mmft, tmp_path, "--learning_rate", 0, "--max_steps", 1)
    assert len(weights["overlap.weights"]) == 14 and "what" in AutoProcessor.from_pretrained(tmp_path).common_words
    model, processor = (auto.from_pretrained(tmp_path) for auto in (AutoModel, AutoProcessor))
    inputs = processor("What is said?", ["egg", "hat", "cat"], subtitles="there is a hat", concepts="")
    assert model(**inputs).logits.argmax() == model(**inputs).stream_logits["w"].argmax() == 1

    other = make_tvqa_table(tmp_path / "other", [("train", 4)])
    tuning = ["mmft-small", "--dataset", other, "--init-from", tmp_path, "--image_size", 224, "--learning_rate", 0]
    torch.testing.assert_close(train(tuning, tmp_path / "tuned"), weights)
    assert AutoProcessor.from_pretrained(tmp_path / "tuned").common_words == processor.common_words


def test_the_weights_are_those_of_the_best_epoch(gnnm, tmp_path, monkeypatch):
    constant = "--lr_scheduler_type", "constant"
    after_one = train(gnnm, tmp_path / "one", *constant, "--num_train_epochs", 1)
    scores = iter(torch.tensor([0.9, 0.1]).repeat_interleave(3))
    monkeypatch.setattr("mmft_hf.tasks.Task.question_scores", scripted(scores))
    torch.testing.assert_close(train(gnnm, tmp_path / "two", *constant), after_one)


def test_the_best_epoch_is_restored_for_an_encoder_that_renames_its_weights(mmft, tmp_path, monkeypatch):
    encoder = make_encoder(tmp_path / "encoder", model_type="nomic_bert")
    arguments = [*mmft, "--encoder", encoder, "--streams", "q", "--lr_scheduler_type", "constant", "--eval_on_start"]
    after_one = train(arguments, tmp_path / "one", "--num_train_epochs", 1)
    scores = iter(torch.tensor([1.0, 0.9, 0.1]).repeat_interleave(4))  # the joint score, then its three parts'
    monkeypatch.setattr("mmft_hf.tasks.Task.question_scores", scripted(scores))
    torch.testing.assert_close(train(arguments, tmp_path / "two", "--num_train_epochs", 2), after_one)


def test_streams_follow_the_table(mmft, tmp_path, capsys):
    table = make_tvqa_table(tmp_path, with_concepts=False)
    with pytest.raises(SystemExit, match="The stream 'v' reads concepts"):
        train(["mmft-tvqa", *mmft[1:]], tmp_path / "run", "--dataset", table, "--encoder_layer", -1)
    assert not (tmp_path / "run").exists()
    train(mmft, tmp_path / "run", "--dataset", table, "--max_steps", 1)
    assert "Streams: q (question), s (subtitles)." in capsys.readouterr().err


def test_folders_of_frames_offer_no_subtitles(mmft, tmp_path):
    table = make_frames_table(tmp_path, ["red", "blue"], "multiple_choice")
    with pytest.raises(SystemExit, match="The stream 's' reads subtitles"):
        train(mmft, tmp_path / "run", "--dataset", table, "--streams", "q,s")


def test_frozen_encoders_stay_as_they_were(mmft, tiny_encoder, tmp_path):
    weights = train(mmft, tmp_path, "--freeze_encoders", "--gradient_checkpointing", "--bf16", "true")
    name = "encoder.layer.0.output.dense.weight"
    assert torch.equal(weights[f"encoders.shared.model.{name}"], load_file(tiny_encoder / "model.safetensors")[name])


@pytest.mark.parametrize("model", ["mmft", "deberta", "gnnm"])
def test_checkpointing_gradients_changes_no_weight(model, mmft, gnnm, tmp_path):
    deberta = make_encoder(tmp_path / "encoder", model_type="deberta-v2", **DEBERTA_V3)
    cases = {"mmft": mmft, "deberta": [*mmft, "--encoder", deberta], "gnnm": [*gnnm, "--share_modules"]}
    arguments = [*cases[model], "--bf16", "true", "--use_cpu"]  # a GPU sums in no fixed order
    expected = train(arguments, tmp_path / "plain")
    torch.testing.assert_close(train(arguments, tmp_path / "recomputed", "--gradient_checkpointing"), expected)


def test_nothing_is_overwritten_by_accident(gnnm, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(SystemExit, match="not a run's"):
        train(gnnm, tmp_path, "--overwrite")
    first = train(gnnm, tmp_path / "run")
    with pytest.raises(SystemExit, match="holds a finished run"):
        train(gnnm, tmp_path / "run", "--seed", 1)
    (tmp_path / "run/checkpoint-best").mkdir()
    second = train(gnnm, tmp_path / "run", "--seed", 1, "--overwrite")
    assert (tmp_path / "run/checkpoint-best").is_dir()
    assert not torch.equal(first["decoder.output.bias"], second["decoder.output.bias"])


def test_a_nan_stops_the_run(gnnm, tmp_path):
    with pytest.raises(SystemExit, match="The loss turned to nan"):
        train(gnnm, tmp_path, "--learning_rate", 1e30)
    assert not (tmp_path / "model.safetensors").exists()


@pytest.mark.parametrize(("epochs", "use_question"), [(2, False), (3, True)])
def test_a_run_ends_in_its_last_stage(gnnm, tmp_path, epochs, use_question):
    train(gnnm, tmp_path, "--first_stage_epochs", 2, "--num_train_epochs", epochs)
    assert AutoConfig.from_pretrained(tmp_path).use_question == use_question


def test_glove_vectors_reach_the_saved_model(gnnm, tmp_path):
    with zipfile.ZipFile(tmp_path / "glove.zip", "w") as archive:
        archive.writestr("glove.2d.txt", "colour 9 9\n")
        archive.writestr("glove.4d.txt", ". . . 0 0 0 0\nother 5 5 5 5\ncolour 1 2 3 4\n")
    train(gnnm, tmp_path / "run", "--word_vectors", tmp_path / "glove.zip", "--word_size", 4, "--learning_rate", 0)
    index = AutoProcessor.from_pretrained(tmp_path / "run").tokenizer.convert_tokens_to_ids("colour")
    assert AutoModel.from_pretrained(tmp_path / "run").get_input_embeddings().weight[index].tolist() == [1, 2, 3, 4]


def test_fine_tuning_keeps_old_answers_and_words_and_adds_new_ones(gnnm, tmp_path):
    old = train(gnnm, tmp_path / "old")
    table = make_frames_table(tmp_path / "data", ["yellow", "red"], question="Which shade")
    tuning = ["gnnm-small", "--dataset", table, "--init-from", tmp_path / "old"]
    new = train(tuning, tmp_path / "new", "--learning_rate", 0, "--max_steps", 1)
    before, after = (AutoConfig.from_pretrained(tmp_path / name).label2id for name in ("old", "new"))
    assert after == before | {"yellow": 3}
    assert torch.equal(new["decoder.output.weight"][:3], old["decoder.output.weight"])
    assert torch.equal(new["text.words.weight"][:-2], old["text.words.weight"])
    assert torch.equal(new["video.frame_projection.weight"], old["video.frame_projection.weight"])
    with pytest.raises(SystemExit, match="image_size cannot change"):
        train(tuning, tmp_path / "other", "--image_size", 32)


def test_features_are_scaled_as_on_the_training_videos_and_answers_matched_by_their_text(gnnm, tmp_path):
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    towers = {"text_config": sizes | {"vocab_size": 30}, "vision_config": sizes | {"image_size": 16, "patch_size": 8}}
    AutoModel.from_config(AutoConfig.for_model("siglip", **towers)).save_pretrained(tmp_path / "siglip")
    make_tokenizer().save_pretrained(tmp_path / "siglip")
    SiglipImageProcessorPil().save_pretrained(tmp_path / "siglip")
    with pytest.raises(SystemExit, match="needs a backbone with a text tower"):
        train(gnnm, tmp_path / "run", "--answer_matching", 50)
    weights = train(gnnm, tmp_path / "run", "--answer_matching", 50, "--appearance_backbone", tmp_path / "siglip")
    torch.testing.assert_close(weights["matching.answers"].norm(dim=1), torch.ones(3))
    assert weights["video.standardizers.appearance.mean"].any()

    model, processor = (auto.from_pretrained(tmp_path / "run") for auto in (AutoModel, AutoProcessor))
    inputs = processor("what?", appearance=weights["matching.answers"][2].expand(2, 2, -1), motion=torch.zeros(2, 32))
    matched = model(**inputs).prior_logits["matching"]
    likeness = weights["matching.answers"] @ (weights["matching.answers"][2] - weights["matching.mean"])
    torch.testing.assert_close(matched[0], likeness, atol=1e-3, rtol=0)


def test_the_task_comes_from_the_table(gnnm, mmft, tiny_encoder, tmp_path):
    for task in ("count", "multiple_choice"):
        table = make_frames_table(tmp_path / task, ["red", "blue"], task)
        train(gnnm, tmp_path / task / "run", "--dataset", table, "--encoder", tiny_encoder)
        assert AutoConfig.from_pretrained(tmp_path / task / "run").task == task
    with pytest.raises(SystemExit, match="The recipe is for count questions"):
        train(gnnm, tmp_path / "run", "--task", "count")
    with pytest.raises(SystemExit, match="MMFT-BERT answers multiple choice"):
        train(mmft, tmp_path / "run", "--dataset", gnnm[2])


def test_a_fine_tuned_run_repeats_from_its_recipe_and_keeps_its_parents_terms(mmft, tvqa_table, tmp_path):
    train(mmft, tmp_path / "old", "--max_steps", 1, "--streams", "q", "--window_margin", 1)
    table = make_frames_table(tmp_path / "data", ["red", "blue"], "multiple_choice")
    tuning = ["mmft-small", "--dataset", table, "--init-from", tmp_path / "old", "--max_steps", 1]
    weights = train(tuning, tmp_path / "new", "--max_length", 64)
    torch.testing.assert_close(train([tmp_path / "new/recipe.yaml", "--dataset", table], tmp_path / "again"), weights)
    processor = AutoProcessor.from_pretrained(tmp_path / "again")
    assert (processor.max_length, processor.window_margin) == (64, 1)
    assert "license_name: tvqa-terms" in (tmp_path / "new/README.md").read_text()
    with pytest.raises(SystemExit, match="would start untrained"):
        train(tuning, tmp_path / "other", "--share_encoder", "false")


def test_a_failed_overwrite_leaves_the_finished_run_protected(gnnm, tmp_path, capsys):
    train(gnnm, tmp_path)
    with pytest.raises(SystemExit, match="The loss turned"):
        train(gnnm, tmp_path, "--learning_rate", 1e30, "--overwrite")
    with pytest.raises(SystemExit, match="holds a finished run"):
        train(gnnm, tmp_path, "--seed", 1)
    run("evaluate", tmp_path, "--dataset", gnnm[2])
    assert "This is the model from before it" in capsys.readouterr().err


def test_a_table_without_its_videos_never_gets_another_tables_features(gnnm, tmp_path):
    train(gnnm, tmp_path / "run", "--store", tmp_path / "store")
    other = make_frames_table(tmp_path / "other", ["yellow", "red"])
    (tmp_path / "empty").mkdir()
    without_videos = "--store", tmp_path / "store", "--videos", tmp_path / "empty", "--split", "validation"
    run("evaluate", tmp_path / "run", "--dataset", gnnm[2], *without_videos)
    with pytest.raises(SystemExit, match="3 of 3 videos are missing"):
        run("evaluate", tmp_path / "run", "--dataset", other, *without_videos)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("--fusion_layers 0", "at least 1"),
        ("--max_length 8", "at least 16"),
        ("--word_vectors glove.txt", "would do nothing"),
        ("--do_train false", "would do nothing here"),
        ("--neftune_noise_alpha 5", "would do nothing here"),
        ("--report_to comet_ml", "not installed"),
    ],
)
def test_settings_that_cannot_work_stop_the_run(mmft, tmp_path, overrides, message):
    with pytest.raises(SystemExit, match=message):
        train(mmft, tmp_path, *overrides.split())


def test_an_encoder_without_its_tokenizer_is_refused(tvqa_table, tiny_encoder, tmp_path):
    bare = shutil.copytree(tiny_encoder, tmp_path / "bare", ignore=shutil.ignore_patterns("tokenizer*", "vocab*"))
    with pytest.raises(OSError, match="bare has no tokenizer"):
        mmft_hf.train("mmft-small", tvqa_table, tmp_path / "run", encoder=bare, max_steps=1)
