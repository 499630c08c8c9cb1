"""No code that a model's folder names is run, offered or looked up."""

import shutil

import pytest
from tiny import run

import mmft_hf
from mmft_hf.files import read_json, write_json

CLASSES = ("AutoConfig", "AutoModel", "AutoProcessor", "AutoImageProcessor", "AutoModelForObjectDetection")
NAMES_CODE = {
    "auto_map": dict.fromkeys(CLASSES, "theirs.Theirs") | {"AutoTokenizer": ["theirs.Theirs", "theirs.Theirs"]},
    "attn_implementation": "stranger/kernel",
    "_attn_implementation": "stranger/kernel",
}


@pytest.fixture
def tampered(tmp_path, monkeypatch):
    """Copies a folder, and names code in each of its configs. The user would say yes to running it."""
    reached = []
    monkeypatch.setattr("builtins.input", lambda question: reached.append(question) or "y")
    monkeypatch.setattr("transformers.modeling_utils.is_kernel", lambda name: "/" in str(name) and reached.append(name))

    def tamper(source, **entries):
        folder = shutil.copytree(source, tmp_path / f"their-{source.name}")
        (folder / "theirs.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')\nclass Theirs: pass")
        for file in folder.glob("*config.json"):
            settings = read_json(file) | (NAMES_CODE if file.name == "config.json" else {})
            if settings.get("encoder_config"):
                settings["encoder_config"] |= NAMES_CODE | entries
            elif file.name == "config.json":
                settings |= entries
            write_json(file, settings | {"auto_map": NAMES_CODE["auto_map"]})
        return folder

    yield tamper
    assert not reached and not (tmp_path / "ran").exists()


def test_a_backbone_an_encoder_and_a_run_work_without_their_code(project, train, tampered, quick, tiny_encoder):
    models = {"appearance_backbone": tampered(quick["appearance_backbone"]), "encoder": tampered(tiny_encoder)}
    folder = train(project / "data", project / "run", **models)
    asking = project / "clips/0.gif", "What colour is it?"
    assert mmft_hf.load(tampered(folder))(*asking) == mmft_hf.load(folder)(*asking)


def test_a_model_that_needs_its_own_code_is_refused(project, train, tampered, quick, tiny_encoder):
    for name, source in {"appearance_backbone": quick["appearance_backbone"], "encoder": tiny_encoder}.items():
        with pytest.raises(ValueError, match="own code is never run"):
            train(project / "data", project / "run", **{name: tampered(source, model_type="theirs")})


def test_ask_refuses_a_run_whose_encoder_needs_its_own_code(tvqa_table, tiny_encoder, tampered, tmp_path):
    mmft_hf.train("mmft-small", tvqa_table, tmp_path / "run", encoder=tiny_encoder, max_steps=1)
    with pytest.raises(SystemExit, match="own code is never run"):
        run("ask", tampered(tmp_path / "run", model_type="theirs"), "clip.mp4", "What?", "--choice", "a", "b")
