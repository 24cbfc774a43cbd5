"""A result as one self-contained, printable page, or as a notebook's view of it."""

from functools import cache
from importlib.resources import files
from typing import TYPE_CHECKING

from logged_bandits.base.estimate import LEVEL
from logged_bandits.base.stored import Content
from logged_bandits.base.wording import printable
from logged_bandits.report import adjustments, charts, downloads, log_tables, other_outcomes, questions, tables, words
from logged_bandits.report.effect_sentences import populations_differ
from logged_bandits.report.learning_sentences import is_limited, leading_verdict
from logged_bandits.report.methods import methods

if TYPE_CHECKING:
    import jinja2

_MODULES = (adjustments, charts, downloads, log_tables, other_outcomes, questions, tables, words)


def page(result: Content, recipe: str) -> str:
    """The page of a result that has been through `described`. `recipe` is the command that made it."""
    return _rendered("page.html", r=result, recipe=recipe)


def notebook_view(result: Content) -> str:
    """A fragment whose styles reach nothing outside it."""
    return _rendered("notebook.html", r=result)


def _rendered(template: str, **values: object) -> str:
    import jinja2

    try:
        return _environment().get_template(template).render(values)
    except jinja2.UndefinedError as error:
        raise KeyError(error.message) from error  # As a missing key is in the summary.


def _template(name: str) -> str:
    """A template's text. Another package's template is named "package/file"."""
    package, _, file = name.rpartition("/")
    return files(f"logged_bandits.{package or 'report'}").joinpath("templates", file).read_text(encoding="utf-8")


@cache
def _environment() -> "jinja2.Environment":
    """It keeps the compiled templates, which take far longer to compile than to fill."""
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(_template),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {module.__name__.rpartition(".")[2]: module for module in _MODULES}
    environment.globals |= {
        one.__name__: one for one in (is_limited, leading_verdict, methods, populations_differ, printable)
    }
    environment.globals["level"] = LEVEL
    return environment
