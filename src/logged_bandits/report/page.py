"""A result as one self-contained, printable page."""

from collections.abc import Mapping
from typing import Any

from logged_bandits.report import charts, sentences, words


def page(result: Mapping[str, Any], recipe: str) -> str:
    """`result` is result.json's content, and `recipe` the command that made it."""
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("logged_bandits.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {"charts": charts, "words": words, "sentences": sentences}
    return environment.get_template("page.html").render(r=result, recipe=recipe)
