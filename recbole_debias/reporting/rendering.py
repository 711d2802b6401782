"""From a template that extends `templates/shell.html` to one self-contained page."""

from pathlib import Path
from typing import Any

from recbole_debias.outputs import Recogniser, head
from recbole_debias.reporting.glossary import term_for, terms_for
from recbole_debias.reporting.opening import percent
from recbole_debias.storage import atomic

TEMPLATES = Path(__file__).with_name("templates")


def write_page(path: Path, template: Path, page_kind: str, **values: Any) -> None:
    """Fill in the template, escaping every value. `page_kind`, such as `report`, lets `is_page_of` know the page."""
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([template.parent, TEMPLATES]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"percent": percent, "term": term_for, "terms": terms_for}
    html = environment.get_template(template.name).render(generator=_generator(page_kind), **values)
    with atomic(path) as scratch:
        scratch.write_text(html, "utf-8")


def _generator(page_kind: str) -> str:
    return f"recbole-debias {page_kind}"


def is_page_of(page_kind: str) -> Recogniser:
    """Recognises a page that `write_page` wrote with this `page_kind`."""
    return lambda path: f'<meta name="generator" content="{_generator(page_kind)}">' in head(path)
