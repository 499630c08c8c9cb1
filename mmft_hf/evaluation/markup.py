"""The HTML templates. Every value is escaped, so markup in a question or a subtitle stays text."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from mmft_hf.moments.base import as_clock

_TEMPLATES = Environment(
    loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
)
_TEMPLATES.filters["clock"] = as_clock
_TEMPLATES.filters["percent"] = lambda share, digits=0: f"{100 * share:.{digits}f}%"


def render(template: str, **values: Any) -> str:
    return _TEMPLATES.get_template(f"{template}.jinja").render(values)
