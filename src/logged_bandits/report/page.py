"""A result as one self-contained, printable page, or as a notebook's view of it."""

from functools import cache
from typing import TYPE_CHECKING

from logged_bandits.base.estimate import LEVEL
from logged_bandits.base.formats import RESULT_FORMAT, Content
from logged_bandits.base.wording import printable
from logged_bandits.report import (
    adjustments,
    charts,
    doses,
    downloads,
    follow_up,
    items,
    log_tables,
    other_outcomes,
    sentences,
    tables,
    words,
)
from logged_bandits.report.learning_sentences import is_limited, leading_verdict
from logged_bandits.report.methods import methods

if TYPE_CHECKING:
    import jinja2

_MODULES = (
    adjustments,
    charts,
    doses,
    downloads,
    follow_up,
    items,
    log_tables,
    other_outcomes,
    sentences,
    tables,
    words,
)


def page(result: Content, recipe: str) -> str:
    """`result` is result.json's content, from this or an earlier release, and `recipe` the command that made it."""
    return _rendered("page.html", result, recipe)


def notebook_view(result: Content) -> str:
    """A fragment whose styles reach nothing outside it."""
    return _rendered("notebook.html", result, "")


def _rendered(template: str, result: Content, recipe: str) -> str:
    return _environment().get_template(template).render(r=RESULT_FORMAT.upgraded(result), recipe=recipe)


@cache
def _environment() -> "jinja2.Environment":
    """It keeps the compiled templates, which take far longer to compile than to fill."""
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("logged_bandits.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {module.__name__.rpartition(".")[2]: module for module in _MODULES}
    environment.globals |= {one.__name__: one for one in (is_limited, leading_verdict, methods, printable)}
    environment.globals["level"] = LEVEL
    return environment
