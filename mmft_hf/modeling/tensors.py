"""Small operations that both models use."""

from contextlib import AbstractContextManager

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel


def to_device(tensor: Tensor, device: torch.device) -> Tensor:
    """Copy from the host. Only CUDA is not waited for: MPS could read a temporary after it has been freed."""
    return tensor.to(device, non_blocking=device.type == "cuda")


def compute_dtype(model: nn.Module) -> torch.dtype:
    """The format of a model's matrix products: autocast's, or else that of its weights."""
    weight = next(model.parameters())
    device = "cpu" if weight.is_meta else weight.device.type  # offloaded weights are on no device
    return torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else weight.dtype


def full_precision(device: torch.device) -> torch.autocast:
    """Leave autocast. Scores are taken this way, since bfloat16 would round close ones into ties."""
    return torch.autocast(device.type, enabled=False)


def without_cudnn_attention() -> AbstractContextManager[object]:
    """On recent GPUs torch prefers it, but it compiles for each new shape, and texts bring one with most batches."""
    others = SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.OVERRIDEABLE, SDPBackend.MATH
    return sdpa_kernel(list(others))


def select_rows(tensor: Tensor, index: Tensor | None) -> Tensor:
    """The rows that `index` names, or all of them."""
    return tensor if index is None else tensor.index_select(0, index)


def repeat_indices(counts: list[int], device: torch.device) -> Tensor:
    """[2, 3] -> [0, 0, 1, 1, 1]. Made on the host, so that a GPU is not waited for."""
    return to_device(torch.repeat_interleave(torch.tensor(counts)), device)


def by_question(rows: Tensor, num_choices: list[int], padding: float = 0.0) -> Tensor:
    """(all choices, ...) -> (questions, most choices, ...)."""
    if len(set(num_choices)) == 1:
        return rows.unflatten(0, (len(num_choices), -1))
    return nn.utils.rnn.pad_sequence(list(rows.split(num_choices)), batch_first=True, padding_value=padding)


def choice_logits(scores: Tensor, num_choices: list[int]) -> Tensor:
    """A score for each choice of each question, as (questions, most choices), with -inf where a question has fewer."""
    return by_question(scores.flatten(), num_choices, padding=-torch.inf)
