"""Writes reference.md and settings.md from the docstrings: `python docs/make_reference.py`."""

import dataclasses
import inspect
import re
import textwrap
from pathlib import Path
from typing import Literal, get_args, get_origin

import mmft_hf
from mmft_hf.families import FAMILIES
from mmft_hf.modeling.priors import SWITCHES
from mmft_hf.training.recipe import setting_types
from mmft_hf.training.settings import TRAINER_SETTINGS, Selection, Sources, VideoQAArguments

NOTICE = "<!-- Written by docs/make_reference.py from the docstrings. Edit those. -->"
SECTION = re.compile(r"^(Args|Attributes|Returns):\n((?:    .*\n?)+)", re.MULTILINE)


def entries(section):
    """An `Args` section's pairs of names and meanings."""
    items = re.split(r"\n(?=\S)", textwrap.dedent(section).strip())
    return [(names.split(", "), " ".join(text.split())) for names, _, text in (it.partition(": ") for it in items)]


def as_markdown(docstring):
    def section(match):
        if match[1] == "Returns":
            return f"**Returns:** {' '.join(match[2].split())}\n"
        return "".join(f"- `{'`, `'.join(names)}`: {text}\n" for names, text in entries(match[2]))

    return SECTION.sub(section, inspect.cleandoc(docstring)).strip()


def signature(function):
    parameters = [it for it in inspect.signature(function).parameters.values() if it.name not in ("self", "cls")]
    return inspect.Signature([it.replace(annotation=it.empty) for it in parameters])


def reference():
    yield f"{NOTICE}\n# API reference\n\nEach heading's name is in `mmft_hf`. [Python](python.md) shows them at work."
    for name in mmft_hf.__all__:
        public = getattr(mmft_hf, name)
        yield f"## {name}"
        if inspect.isfunction(public):
            yield f"`{name}{signature(public)}`"
        yield as_markdown(public.__doc__)
        for method, function in vars(public).items() if inspect.isclass(public) else ():
            function = getattr(function, "__func__", function)
            if inspect.isfunction(function) and (method == "__call__" or method[0] != "_") and function.__doc__:
                yield f"### {name}.{method}\n\n`{method}{signature(function)}`\n\n{as_markdown(function.__doc__)}"


def meanings(owner):
    """Each field's, from the docstrings of its class and of those above it."""
    docstrings = (inspect.cleandoc(it.__doc__ or "") for it in owner.__mro__[::-1] if "mmft_hf" in it.__module__)
    sections = (section for docstring in docstrings for _, section in SECTION.findall(docstring))
    return {name: (tuple(names), text) for section in sections for names, text in entries(section) for name in names}


def settings():
    yield f"{NOTICE}\n# Settings\n\nAll that a [recipe](training.md) can name, with the defaults that it may change."
    owners = {"Pretrained weights": [Sources], "Held-out questions": [Selection], "Training": [VideoQAArguments]}
    owners["Reading videos"] = [mmft_hf.FeatureSpec]
    shipped = [it for it in FAMILIES.values() if it.portable and it.tasks]
    owners |= {it.name: [it.config_class, it.processor_class] for it in shipped}
    allowed = {name for family in shipped for name in setting_types(family)}
    shown, of_features = set(), {field.name for field in dataclasses.fields(mmft_hf.FeatureSpec)}
    for title, classes in owners.items():
        rows, listed = {}, shown & of_features  # a model's config takes these from the FeatureSpec
        for owner in classes:
            known = meanings(owner)
            for field in dataclasses.fields(owner):
                if field.name in (allowed & known.keys()) - listed:
                    listed.add(field.name)
                    default = field.default_factory() if field.default is dataclasses.MISSING else field.default
                    values = f" ({', '.join(get_args(field.type))})" if get_origin(field.type) is Literal else ""
                    rows.setdefault(known[field.name], []).append(f"`{field.name}`: `{default}`{values}")
        shown |= listed
        lines = (f"| {'<br>'.join(names)} | {text} |" for (_, text), names in rows.items())
        yield "\n".join([f"## {title}", "", "| setting and default | meaning |", "|---|---|", *lines])
    if unexplained := allowed - shown - TRAINER_SETTINGS - SWITCHES.keys():
        raise ValueError(f"No docstring explains {', '.join(sorted(unexplained))}.")
    yield "## Switches\n\nEach turns one prior on or off, and leaves the rest of `priors` as it is."
    yield "\n".join(f"- `{name}`: `{prior}`" for name, prior in SWITCHES.items())
    yield "## The Trainer's\n\nThese are as in `transformers.TrainingArguments`. Its other settings are refused."
    yield textwrap.fill(", ".join(f"`{name}`" for name in sorted(TRAINER_SETTINGS - shown)), 120)


PAGES = {"reference.md": reference, "settings.md": settings}


def render(page):
    return "\n\n".join(PAGES[page]()) + "\n"


if __name__ == "__main__":
    for page in PAGES:
        Path(__file__).with_name(page).write_text(render(page), encoding="utf-8")
