"""Rendering an offline HTML page: one file, with its style, script and data inside it."""

import re
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from ..media.files import write_text


def write_page(path: Path, name: str, title: str, data: object, **variables: Any) -> None:
    """Render templates/`name`.html, .css and .js inside page.html. The script reads `data`."""
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["number"] = _format_number
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    template = environment.get_template(f"{name}.html")
    write_text(path, template.render(page=name, title=title, data=data, **variables))


def _format_number(value: float, spec: str) -> str:
    """`format`, but with no minus sign on a value that rounds to zero."""
    return re.sub(r"^-(?=[0.%]+$)", "+", format(value, spec))
