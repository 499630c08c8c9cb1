"""Reads the weights in a file from `torch.save`, without running anything in it.

torch does that only for its zip format. Files from before torch 1.6 are five pickles and then each storage's bytes.
"""

import pickle
import zipfile
from collections import OrderedDict
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import torch

# What a file of other content, or a damaged one, leads to.
UNREADABLE = (
    pickle.UnpicklingError,
    ArithmeticError,
    AttributeError,
    EOFError,
    LookupError,
    MemoryError,
    RuntimeError,
    TypeError,
    ValueError,
)

_STORAGES = {"FloatStorage": "<f4", "HalfStorage": "<f2", "DoubleStorage": "<f8", "LongStorage": "<i8"}
_MAGIC_NUMBER = 0x1950A86A20F9469CFC6C


def read_weights(path: Path) -> dict[str, torch.Tensor]:
    """The file's `state_dict`, or the whole of it if it has no such entry."""
    if zipfile.is_zipfile(path):
        content = torch.load(path, map_location="cpu", weights_only=True)
    else:
        with path.open("rb") as file:
            content = _read_old_format(file)
    return {name: torch.as_tensor(value) for name, value in content.get("state_dict", content).items()}


def _read_old_format(file: BinaryIO) -> Any:
    storages: dict[str, np.ndarray] = {}
    magic, _version, _platform, content, keys = (_ArrayUnpickler(file, storages).load() for _ in range(5))
    if magic != _MAGIC_NUMBER or set(keys) != set(storages):
        raise pickle.UnpicklingError("torch did not write this file")
    for key in keys:
        storage = storages[key]
        storage[:] = np.fromfile(file, storage.dtype, storage.size, offset=8).reshape(storage.size)  # after its length
    return content


class _ArrayUnpickler(pickle.Unpickler):
    """Gives each tensor as a view of an array in `storages`, which is yet to be filled. It imports nothing."""

    def __init__(self, file: BinaryIO, storages: dict[str, np.ndarray]):
        super().__init__(file, encoding="utf-8")
        self.storages = storages

    def find_class(self, module: str, name: str) -> Any:
        match module, name:
            case "collections", "OrderedDict":
                return OrderedDict
            case "torch._utils", "_rebuild_tensor" | "_rebuild_tensor_v2":
                return _view
            case "torch" | "torch.cuda", _ if name in _STORAGES:
                return name
        raise pickle.UnpicklingError(f"{module}.{name} is no plain tensor")

    def persistent_load(self, identity: Any) -> np.ndarray:
        _, kind, key, _device, size, part = identity
        storage = self.storages.setdefault(key, np.zeros(size, _STORAGES[kind]))
        return storage[part[1] :] if part else storage


def _view(storage: np.ndarray, offset: int, shape: tuple[int, ...], strides: tuple[int, ...], *_: Any) -> np.ndarray:
    """NumPy refuses one that reaches past the storage."""
    size = storage.itemsize
    return np.ndarray(shape, storage.dtype, storage, offset * size, [stride * size for stride in strides])
