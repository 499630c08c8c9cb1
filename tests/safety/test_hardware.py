"""GPUs and Macs: on the device where there is one, and by imitating it on a CPU."""

import pytest
import test_gnnm
import test_mmft_bert
import torch
from safetensors.torch import load_file
from test_honest_scores import Crash
from tiny import DEVICES
from transformers import AutoModel

import mmft_hf
from mmft_hf.acceleration import devices
from mmft_hf.modeling.tensors import to_device


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("recipe", ["gnnm-small", "mmft-small"])
def test_a_run_trains_saves_resumes_and_answers(recipe, device, project, quick, tvqa_table, tiny_encoder, tmp_path):
    data, settings, asked = project / "data", quick, {"video": project / "clips/16.gif", "question": "What colour?"}
    if recipe == "mmft-small":
        data, settings = tvqa_table, {"encoder": tiny_encoder, "streams": ["q", "s"], "num_train_epochs": 3}
        asked = {"subtitles": "there is a green cat", "question": "What is said?", "choices": ["egg", "green"]}
    settings = settings | {"use_cpu": device == "cpu", "bf16": None}
    with pytest.raises(RuntimeError, match="a crash"):
        mmft_hf.train(recipe, data, tmp_path / "resumed", callbacks=[Crash()], **settings)
    assert list(tmp_path.glob("resumed/checkpoint-*/whole"))
    resumed, unbroken = (mmft_hf.train(recipe, data, tmp_path / name, **settings) for name in ("resumed", "unbroken"))
    assert resumed.model.device.type == device and resumed(asked)[0]["answer"] == "green"
    assert resumed(asked)[0]["score"] == pytest.approx(unbroken(asked)[0]["score"], abs=0.02)


def test_lstm_weights_that_are_views_of_one_buffer_save_and_resume(project, train, quick, tmp_path, monkeypatch):
    build = torch.nn.LSTM.__init__

    def as_cudnn_leaves_it(lstm, *arguments):
        build(lstm, *arguments)
        torch.nn.utils.vector_to_parameters(torch.nn.utils.parameters_to_vector(lstm.parameters()), lstm.parameters())
        assert len({weight.untyped_storage().data_ptr() for weight in lstm.parameters()}) == 1

    expected = load_file(train(project / "data", tmp_path / "plain", use_cpu=True) / "model.safetensors")
    monkeypatch.setattr(torch.nn.LSTM, "__init__", as_cudnn_leaves_it)
    with pytest.raises(RuntimeError, match="a crash"):
        train(project / "data", tmp_path / "run", callbacks=[Crash()], use_cpu=True)
    found = load_file(train(project / "data", tmp_path / "run", use_cpu=True) / "model.safetensors")
    torch.testing.assert_close(found, expected, atol=1e-3, rtol=0)


def test_only_a_copy_to_cuda_is_not_waited_for():
    class Recorder:
        def to(self, device, non_blocking):
            return non_blocking

    assert [to_device(Recorder(), torch.device(name)) for name in ("cuda", "mps", "cpu")] == [True, False, False]


def test_a_mac_gets_mps_and_float32(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"architecture": "arm64", "neon": True, "bf16": True})
    assert devices.default_device().type == "mps"
    assert {devices.default_dtype.__wrapped__(name) for name in ("mps", "cpu")} == {torch.float32}


@pytest.mark.parametrize("name", ["mmft", "gnnm"])
@pytest.mark.parametrize("room", ["10GB", "30KB"])
def test_device_map_auto_gives_the_same_logits(name, room, tmp_path):
    (model, processor), batch = test_mmft_bert.build(), test_mmft_bert.BATCH
    if name == "gnnm":
        (model, processor), batch = test_gnnm.build("count"), test_gnnm.questions("count")
    model.save_pretrained(tmp_path / "model")
    memory = {"max_memory": {0: room, "cpu": "10GB"} if "cuda" in DEVICES else {"cpu": room}}
    placed = AutoModel.from_pretrained(tmp_path / "model", device_map="auto", offload_folder=tmp_path / "o", **memory)
    assert not [name for name in getattr(placed, "hf_device_map", ()) if ".model." in name]  # no encoder is split
    with torch.no_grad():
        inputs = processor(**batch).to("cpu" if placed.device.type == "meta" else placed.device)
        torch.testing.assert_close(placed(**inputs).logits.cpu(), model(**processor(**batch)).logits, atol=1e-3, rtol=0)


@pytest.mark.parametrize("device", DEVICES)
def test_texts_never_meet_cudnns_attention_which_compiles_for_each_length(device, monkeypatch):
    allowed, attend = [], torch.nn.functional.scaled_dot_product_attention

    def recorded(*arguments, **options):
        allowed.append(torch.backends.cuda.cudnn_sdp_enabled())
        return attend(*arguments, **options)

    monkeypatch.setattr(torch.nn.functional, "scaled_dot_product_attention", recorded)
    model, processor = test_mmft_bert.build()
    model.to(device)(**processor(**test_mmft_bert.BATCH).to(device))
    assert allowed and not any(allowed) and torch.backends.cuda.cudnn_sdp_enabled()
