"""The public names: their docstrings, their examples, and the page that is made from them."""

import doctest
import inspect
import os
import re

import pytest
from helpers import ROOT

import recbole_debias

PUBLIC = {name: getattr(recbole_debias, name) for name in recbole_debias.__all__}
VERBS = {name: verb for name, verb in PUBLIC.items() if inspect.isfunction(verb)}
INTRODUCTION = """# Python API

Everything here is imported from `recbole_debias`. Every function that trains takes any [setting](settings.md) as a
keyword. A keyword that is left at `None` keeps the value from the settings files or the defaults.

This page is generated from the docstrings: `UPDATE_DOCS=1 pytest tests/test_api.py`.
"""


def as_markdown(docstring):

    prose, _, example = docstring.partition("\nExample:\n")
    prose = re.sub(r"(?m)^(Returns|Raises|Yields):\n {4}", r"**\1:** ", prose)
    prose = re.sub(r"(?m)^    (\*{0,2}\w+): ", r"- `\1`: ", prose)
    prose = re.sub(r"(?m)^(Args|Attributes):\n", "", prose)
    prose = re.sub(r"\n {4,8}(?=[\w`])", " ", prose)
    return prose.strip() + (f"\n\n```pycon\n{inspect.cleandoc(os.linesep + example)}\n```" if example else "")


def entry(name, thing, depth):
    signature = ""
    if inspect.isfunction(thing):
        parameters = [one for one in inspect.signature(thing).parameters.values() if one.name != "self"]
        bare = inspect.Signature([one.replace(annotation=one.empty) for one in parameters])
        signature = f"`{name}{bare}`\n\n"
    return f"\n{'#' * depth} {name}\n\n{signature}{as_markdown(inspect.cleandoc(thing.__doc__))}\n"


def members(kind):
    """What the class itself offers or asks a subclass for, and documents."""
    own = {name: one for name, one in vars(kind).items() if inspect.isfunction(one) or isinstance(one, property)}
    return {name: one for name, one in own.items() if not name.startswith("_") and one.__doc__}


def api_page():
    page = INTRODUCTION
    for name, thing in PUBLIC.items():
        page += entry(name, thing, 2)
        if inspect.isclass(thing):
            page += "".join(entry(f"{name}.{member}", one, 3) for member, one in members(thing).items())
    return page


def test_the_api_page_is_current():
    path = ROOT / "docs" / "api.md"
    if os.environ.get("UPDATE_DOCS"):
        path.write_text(api_page(), "utf-8")
    assert path.read_text("utf-8") == api_page()


def test_completion_shows_the_public_names_and_no_others():
    assert set(dir(recbole_debias)) == {*PUBLIC, "__version__"}


@pytest.mark.parametrize("name", VERBS)
def test_a_verbs_docstring_explains_each_parameter(name):
    explained = re.findall(r"(?m)^    \*{0,2}(\w+): ", inspect.getdoc(VERBS[name]))
    assert explained == list(inspect.signature(VERBS[name]).parameters)


def test_the_examples_run_in_the_order_of_the_page(clicks, no_figures):
    clicks.to_csv("ratings.csv", index=False)
    runner, examples = doctest.DocTestRunner(), 0
    with recbole_debias.ray_session(cpus=2):
        for name, verb in VERBS.items():
            test = doctest.DocTestParser().get_doctest(verb.__doc__, dict(VERBS), name, None, None)
            examples += runner.run(test).attempted
    assert (runner.failures, examples > 8) == (0, True)
