"""No default gives a wrong score without a word."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers
from tiny import make_backbone, make_clips, run, write_clip

import mmft_hf
from mmft_hf.data.inputs import VideoInputs
from mmft_hf.files import file_hash, read_json
from mmft_hf.media import provenance, store


def prepared(folder, name="data"):
    run("prepare", "custom", folder / "questions.csv", "--out", folder / name)
    return folder / name


def test_copies_and_links_of_training_videos_are_counted_everywhere(project, train, evaluated, tmp_path, capsys):
    folder = train(project / "data", tmp_path / "run")
    assert evaluated(folder, "--dataset", project / "data")["seen_in_training"] == 0
    assert "clips/" not in (folder / "seen_videos.json").read_text()

    other = make_clips(tmp_path / "other", first=100)
    shutil.copy(project / "clips/0.gif", other / "clips/15.gif")  # learnt from
    shutil.copy(project / "clips/13.gif", other / "clips/16.gif")  # chosen on
    (other / "clips/17.gif").unlink()
    (other / "clips/17.gif").symlink_to(project / "clips/2.gif")
    report = evaluated(folder, "--dataset", prepared(other), "--record")
    assert (report["seen_in_training"], report["learnt_in_training"], report["unseen"]["num_questions"]) == (3, 2, 3)
    assert "learnt from 2 of these 6 videos" in str(mmft_hf.evaluate(folder, other / "data"))
    card = (folder / "README.md").read_text()
    assert "learnt from 2 of these 6 videos" in card and "3 of 6 videos seen in training" in card

    third = prepared(make_clips(tmp_path / "third", first=200))
    mmft_hf.train("gnnm-small", third, tmp_path / "tuned", init_from=folder, max_steps=1)
    assert evaluated(tmp_path / "tuned", "--dataset", other / "data")["seen_in_training"] == 3

    (folder / "seen_videos.json").unlink()  # as an earlier release left its runs
    assert evaluated(folder, "--dataset", other / "data")["seen_in_training"] is None
    assert "no full record" in str(mmft_hf.evaluate(folder, other / "data"))


def test_prepare_names_copies_across_splits_and_its_own_splits_keep_them_together(project, capsys):
    shutil.copy(project / "clips/0.gif", project / "clips/15.gif")
    prepared(project)
    assert "1 in train and test (clips/15.gif is a copy of clips/0.gif)" in capsys.readouterr().err

    shutil.copytree(project / "clips", project / "again")
    rows = [{"video": str(file), "question": "What?", "answer": "it"} for file in project.glob("*/*.gif")]
    table = mmft_hf.prepare(rows, project / "all")
    splits = [{file_hash(table.videos.paths[row.video_id]) for row in table.questions(it)} for it in table.splits]
    assert len(splits) == 3 and sum(map(len, splits)) == len(set.union(*splits)) == 20


@pytest.mark.parametrize("carry", [shutil.copytree, shutil.move])
def test_a_copied_or_moved_project_reads_its_own_videos(project, train, evaluated, tmp_path, carry):
    train(project / "data", project / "run")
    assert evaluated(project / "run", "--dataset", project / "data")["accuracy"] == 1
    carry(project, there := tmp_path / "there")
    for number in range(15, 21):
        write_clip(there / f"clips/{number}.gif", ("green", "blue", "red")[number % 3], number)
    assert evaluated(there / "run", "--dataset", there / "data")["accuracy"] == 0


def test_a_store_that_stands_in_for_videos_says_so(project, train):
    mmft_hf.evaluate(train(project / "data", project / "run"), project / "data")
    shutil.rmtree(project / "clips")
    report = mmft_hf.evaluate(project / "run", project / "data")
    assert report.to_dict()["only_stored"] == 6 and "The files of 6 videos are gone" in str(report)


class Crash(transformers.TrainerCallback):
    def on_step_end(self, args, state, control, **_):
        if state.global_step == 5:
            raise RuntimeError("a crash")


@pytest.mark.parametrize("changed", ["the videos", "the models that read the videos"])
def test_a_run_does_not_resume_on_other_inputs(project, train, tmp_path, changed):
    settings = {"appearance_backbone": make_backbone(tmp_path / "backbone")}
    with pytest.raises(RuntimeError, match="a crash"):
        train(project / "data", tmp_path / "run", callbacks=[Crash()], **settings)
    if changed == "the videos":
        write_clip(project / "clips/0.gif", "yellow", 0)
    else:
        backbone = transformers.AutoModel.from_pretrained(tmp_path / "backbone")
        backbone.layernorm.bias.data += 1
        backbone.save_pretrained(tmp_path / "backbone")
    with pytest.raises(ValueError, match=f"differs in {changed}\\."):
        train(project / "data", tmp_path / "run", **settings)


def test_edited_and_empty_subtitles_count_at_once(project, tiny_encoder, evaluated):
    def say(number, word):
        (project / f"clips/{number}.srt").write_text(word and f"1\n00:00:00,000 --> 00:00:01,000\nthe {word}\n")

    rows, words = [], ["cat", "egg", "hat"]
    for number in range(21):
        say(number, words[number % 3])
        row = {"video": f"clips/{number}.gif", "question": "What is said?", "choices": words}
        rows.append(row | {"answer": words[number % 3], "split": "train" if number < 15 else "test"})
    data = "--dataset", mmft_hf.prepare(rows, project / "said", videos=project).folder
    models = {"encoder": tiny_encoder, "speech_model": tiny_encoder}  # no clip has sound, so none is loaded
    mmft_hf.train("mmft-small", data[1], project / "run", streams=["s"], learning_rate=0, **models)
    assert evaluated(project / "run", *data)["accuracy"] == 1

    for number in range(15, 21):
        say(number, words[(number + 1) % 3])
    assert evaluated(project / "run", *data)["accuracy"] == 0
    for number in range(15, 19):
        say(number, "")
    assert evaluated(project / "run", *data, "--record")["without_input"] == {"subtitles": 4}
    assert "coverage 100%, 4 without subtitles" in str(mmft_hf.evaluate(project / "run", data[1]))
    card = (project / "run/README.md").read_text()
    assert "4 of 6 questions had no subtitles" in card and "| 6 | 100% |" in card


def appearance(backbone, frames, **spec):
    spec = mmft_hf.FeatureSpec(num_clips=1, frames_per_clip=1, image_size=16, appearance_backbone=str(backbone), **spec)
    return mmft_hf.extract(frames, mmft_hf.GNNMProcessor(transformers.BertTokenizer(), spec))["appearance"][0, 0]


def test_normalisation_is_read_wherever_it_is_saved_and_never_guessed(tmp_path):
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    model = transformers.SiglipVisionModel(transformers.SiglipVisionConfig(**sizes, image_size=16, patch_size=8)).eval()
    model.save_pretrained(tmp_path)
    frames = np.random.default_rng(0).integers(0, 256, (1, 16, 16, 3), np.uint8)
    with pytest.raises(ValueError, match="does not say how its frames are normalised"):
        appearance(tmp_path, frames)

    images = transformers.SiglipImageProcessorPil()
    transformers.SiglipProcessor(images, transformers.BertTokenizer()).save_pretrained(tmp_path)
    expected = model(torch.tensor(frames).permute(0, 3, 1, 2) / 127.5 - 1).pooler_output[0].detach()
    np.testing.assert_allclose(appearance(tmp_path, frames), expected, atol=0.03)
    stored_under = "sha256:" + provenance.digest([file_hash(it) for it in provenance._model_files(tmp_path)])
    if not (tmp_path / "preprocessor_config.json").exists():  # earlier releases guessed, and stored under this name
        assert provenance.local_revision(str(tmp_path)) != stored_under


def test_a_hub_models_features_from_a_guessed_normalisation_are_made_again(project, quick, monkeypatch):
    backbone, table = str(quick["appearance_backbone"]), mmft_hf.Table.open(project / "data")
    monkeypatch.setattr("mmft_hf.media.pretrained.revision_of", lambda *_: "commit")
    spec = replace(mmft_hf.FeatureSpec(image_size=16, appearance_backbone=backbone), revisions={backbone: "commit"})

    def features():
        inputs = VideoInputs(table, spec, ["appearance"]).add(questions := table.questions("test"))
        return np.stack([inputs[question]["appearance"] for question in questions])

    with monkeypatch.context() as earlier_release:
        earlier_release.setattr(store, "_NEVER_GUESSED", "")
        right = features()
    [file] = table.default_store.glob("appearance-*/*.f16")
    np.fromfile(file, np.float16)[::-1].tofile(file)
    np.testing.assert_array_equal(features(), right)


def test_fine_tuning_on_a_table_that_lacks_a_class_keeps_it(project, train, tmp_path):
    train(project / "data", tmp_path / "run")
    fewer = prepared(make_clips(tmp_path / "fewer", ["red", "green"], first=100))
    ask = mmft_hf.train("gnnm-small", fewer, tmp_path / "tuned", init_from=tmp_path / "run", num_train_epochs=10)
    assert set(read_json(tmp_path / "tuned/config.json")["label2id"]) == {"red", "green", "blue"}
    assert ask(project / "clips/17.gif", "What colour is it?")[0]["answer"] == "blue"
    assert mmft_hf.evaluate(tmp_path / "tuned", project / "data").score.value == 1
