"""A training step must never wait for a GPU."""

import pytest
import test_gnnm
import test_mmft_bert
import torch
from tiny import encoder_config

from mmft_hf.inference import on_device

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def assert_a_step_waits_for_nothing(model, inputs, labels):
    optimizer = torch.optim.AdamW(model.cuda().train().parameters(), fused=True)
    try:
        for mode in ("default", "error"):  # the first step sets up kernels and the optimizer's state
            torch.cuda.set_sync_debug_mode(mode)
            with torch.autocast("cuda", torch.bfloat16):
                loss = model(**on_device({**inputs, "labels": torch.tensor(labels)}, model.device)).loss
            loss.backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert loss.isfinite()


@pytest.mark.parametrize("options", test_mmft_bert.VARIANTS, ids=str)
def test_an_mmft_bert_step(options):
    encoder = options.get("encoder", {}) | {"num_attention_heads": 3}  # kernels want widths of 8
    model, processor = test_mmft_bert.build(**options | {"encoder": encoder})
    assert_a_step_waits_for_nothing(model, processor(**test_mmft_bert.BATCH), [2, 0])


@pytest.mark.parametrize("task", test_gnnm.TASKS)
@pytest.mark.parametrize(
    "options", [{}, {"encoder_config": encoder_config(num_attention_heads=3)}], ids=["lstm", "bert"]
)
def test_a_gnnm_step(task, options):
    model, processor = test_gnnm.build(task, **options)
    assert_a_step_waits_for_nothing(model, processor(**test_gnnm.questions(task)), [1, 2, 0])
