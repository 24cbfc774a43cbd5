"""A result as one self-contained, printable page."""

from logged_bandits.base.formats import RESULT_FORMAT, Content
from logged_bandits.report import adjustments, charts, sentences, words


def page(result: Content, recipe: str) -> str:
    """`result` is result.json's content, from this or an earlier release, and `recipe` the command that made it."""
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("logged_bandits.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {"adjustments": adjustments, "charts": charts, "words": words, "sentences": sentences}
    return environment.get_template("page.html").render(r=RESULT_FORMAT.upgraded(result), recipe=recipe)
