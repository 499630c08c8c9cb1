"""Reads a pickled `dict[str, list[str]]` without unpickling it.

The opcodes are only listed, so nothing in the file can run. And each string is kept as its position in the file until
its list is asked for: loaded whole, TVQA's five million strings of concepts would take well over a gigabyte.
"""

import pickletools
from array import array
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

_PYTHON2_STRINGS = {"STRING", "BINSTRING", "SHORT_BINSTRING"}
_STRINGS = _PYTHON2_STRINGS | {"UNICODE", "BINUNICODE", "SHORT_BINUNICODE"}


def index_string_lists(path: Path) -> dict[str, Callable[[], list[str]]]:
    """For each key, a function that reads its list."""
    with path.open("rb") as file:
        try:
            content = _outline(file)
            keys = _strings(file, content.keys())
            return {
                key: partial(_read, path, array("q", items)) for key, items in zip(keys, content.values(), strict=True)
            }
        except (ValueError, LookupError, TypeError, AttributeError, MemoryError) as error:
            place = f"{path}, near byte {file.tell():,}"
            raise ValueError(f"{place}: not a plain pickle of names and lists of strings ({error}).") from None


def _outline(file: BinaryIO) -> Any:
    """The pickle's dicts and lists, with a position in place of each string."""
    stack: list[Any] = []
    marks: list[int] = []
    memo: list[Any] = []

    def pop_from(start: int) -> list[Any]:
        items, stack[start:] = stack[start:], []
        return items

    for opcode, argument, position in pickletools.genops(file):
        match opcode.name:
            case name if name in _STRINGS:
                stack.append(position)
            case "LONG_BINPUT" | "BINPUT" | "PUT" | "MEMOIZE":
                if not memo and argument == 1:  # Python 2's cPickle counts from 1
                    memo.append(None)
                if argument not in (None, len(memo)):
                    raise ValueError("its memo is out of order")
                memo.append(stack[-1])
            case "LONG_BINGET" | "BINGET" | "GET":
                stack.append(memo[argument or 0])
            case "MARK":
                marks.append(len(stack))
            case "EMPTY_LIST" | "LIST":
                stack.append(pop_from(marks.pop()) if opcode.name == "LIST" else [])
            case "EMPTY_DICT" | "DICT":
                stack.append(_paired(pop_from(marks.pop())) if opcode.name == "DICT" else {})
            case "APPEND" | "APPENDS":
                items = pop_from(marks.pop() if opcode.name == "APPENDS" else -1)
                stack[-1].extend(items)
            case "SETITEM" | "SETITEMS":
                items = pop_from(marks.pop() if opcode.name == "SETITEMS" else -2)
                stack[-1].update(_paired(items))
            case "PROTO" | "FRAME" | "STOP":
                pass
            case name:
                raise ValueError(f"it holds the opcode {name}")
    return stack.pop()


def _paired(items: list[Any]) -> dict[Any, Any]:
    return dict(zip(items[::2], items[1::2], strict=True))


def _read(path: Path, positions: Iterable[int]) -> list[str]:
    with path.open("rb") as file:
        return _strings(file, positions)


def _strings(file: BinaryIO, positions: Iterable[int]) -> list[str]:
    strings, opcodes = [], pickletools.genops(file)
    for position in positions:
        file.seek(position)
        opcode, argument, _ = next(opcodes)
        text = str(argument)
        if not text.isascii() and opcode.name in _PYTHON2_STRINGS:  # bytes, which `genops` has taken for Latin-1
            text = text.encode("latin-1").decode(errors="replace")
        strings.append(text)
    return strings
