"""The models behave as any `transformers` model does."""

import ast
import graphlib
import re
import subprocess
import sys
from pathlib import Path

import pytest
import test_gnnm
import test_mmft_bert
import torch
from tiny import encoder_config
from transformers import AutoModel, AutoProcessor, pipeline

import mmft_hf
from mmft_hf import GNNMConfig, MMFTBertConfig
from mmft_hf.files import read_json, write_json

PACKAGE = Path(mmft_hf.__file__).parent


@pytest.fixture(params=["mmft", "gnnm", "gnnm with an encoder"])
def built(request):
    """A model, its processor and a batch."""
    if request.param == "mmft":
        model, processor = test_mmft_bert.build(freeze_encoders=True)
        return model, processor, processor(**test_mmft_bert.BATCH)
    encoder = {"encoder_config": encoder_config(), "freeze_encoders": True} if "encoder" in request.param else {}
    model, processor = test_gnnm.build("open_ended", **encoder)
    return model, processor, processor(**test_gnnm.questions("open_ended"))


@pytest.mark.parametrize(
    ("config_class", "setting", "message"),
    [
        (MMFTBertConfig, {"fusion": "Transformer"}, "fusion must be one of 'transformer'"),
        (MMFTBertConfig, {"objective": "Full"}, "objective must be one of"),
        (MMFTBertConfig, {"streams": ["Q"]}, "streams must be one of"),
        (MMFTBertConfig, {"encoder": "bert"}, "encoder is not a setting"),
        (GNNMConfig, {"residual": "Around"}, "residual must be one of"),
        (GNNMConfig, {"hiden_size": 8}, "Did you mean hidden_size"),
    ],
)
def test_a_wrong_setting_is_refused(config_class, setting, message):
    with pytest.raises(ValueError, match=message):
        config_class(**setting)


@pytest.mark.parametrize("other", [{"layout": "paper"}, {"streams": ["s", "v", "q"]}, {"word_marks": True}], ids=str)
def test_a_batch_for_other_settings_is_refused(other):
    with pytest.raises(ValueError, match=f"made for {next(iter(other))}="):
        test_mmft_bert.build()[0](**test_mmft_bert.build(**other)[1](**test_mmft_bert.BATCH))


def test_a_saved_processor_follows_its_models_config(tmp_path):
    for part in test_mmft_bert.build():
        part.save_pretrained(tmp_path)
    write_json(tmp_path / "config.json", read_json(tmp_path / "config.json") | {"layout": "choice_first"})
    assert AutoProcessor.from_pretrained(tmp_path).layout == "choice_first"


def test_the_stock_keywords_and_resizing_work(built, tmp_path):
    model, _, batch = built
    logits = model(**batch).logits
    assert torch.equal(model(**batch, return_dict=False)[0], logits)
    assert all(len(states) == len(logits) for states in model(**batch, output_hidden_states=True).hidden_states)
    assert model.resize_token_embeddings(64, mean_resizing=False).num_embeddings == 64
    model.save_pretrained(tmp_path)
    reloaded = AutoModel.from_pretrained(tmp_path)
    assert reloaded.get_input_embeddings().num_embeddings == 64
    torch.testing.assert_close(reloaded(**batch).logits, logits)


def test_frozen_encoders_are_frozen_after_reloading(built, tmp_path):
    def frozen(model):
        return {name for name, weight in model.named_parameters() if not weight.requires_grad}

    built[0].save_pretrained(tmp_path)
    assert frozen(AutoModel.from_pretrained(tmp_path)) == frozen(built[0])
    assert bool(frozen(built[0])) == built[0].config.freeze_encoders


def test_a_pipeline_leaves_the_callers_model_alone():
    model, processor = test_mmft_bert.build(streams=["q", "s"])
    model, asked = model.bfloat16().train(), {"subtitles": "a cat", "question": "what?", "choices": ["cat", "egg"]}

    def state():
        return [(type(it), it.training) for it in model.modules()], model.dtype, model.device

    before = state()
    ask = pipeline("video-question-answering", model=model, processor=processor, device="cpu")
    answers = ask(asked)
    assert state() == before
    with torch.no_grad():
        model.classifier.score.weight.neg_()
        assert ask(asked) == answers
        ask.model.fusion.layers[0].linear2.weight.mul_(3)  # its own packed weights follow
        assert ask(asked) != answers


def test_published_code_needs_only_public_api():
    for file in (PACKAGE / "modeling").glob("*.py"):
        assert not re.search(r"mkldnn|torch\.ao|torch\.ops|\._version|_ff_block|qint8|from mmft_hf", file.read_text())


def test_imports_go_in_no_circle():
    def package_of(module):
        return module.split(".")[1]

    modules, packages = {}, {}
    for file in PACKAGE.rglob("[!_]*.py"):
        name = ".".join(file.relative_to(PACKAGE.parent).with_suffix("").parts)
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("mmft_hf."):
                modules.setdefault(name, set()).update(
                    [node.module, *(f"{node.module}.{it.name}" for it in node.names)]
                )
                packages.setdefault(package_of(name), set()).add(package_of(node.module))
    graphlib.TopologicalSorter(modules).prepare()
    assert "datasets_scripts" not in packages["media"]


def test_the_models_import_without_pyav_or_the_trainer():
    code = "import sys; sys.modules['av'] = None; import mmft_hf; assert 'transformers.trainer' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
