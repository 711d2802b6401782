"""The results as a paper shows them: a few columns, the best in bold, spreads, and marks for significance."""

from collections.abc import Sequence

from recbole_debias.errors import InputError, nearest
from recbole_debias.evaluator.accuracy import Accuracy
from recbole_debias.reporting.findings import Findings, Method
from recbole_debias.reporting.glossary import term_for
from recbole_debias.reporting.latex import Cell, fits_across, fitted
from recbole_debias.reporting.latex_text import escape
from recbole_debias.reporting.statistics import LEVEL, Difference, differences
from recbole_debias.reporting.tables import format_for

_USUAL_METRICS = ("recall", "ndcg", "arp", "gini")
_FEWEST_USUAL, _MOST_USUAL = 2, 4
_BETTER, _WORSE = "*", r"\dagger"


def chosen_keys(findings: Findings) -> list[str]:
    """The keys of the columns. A metric that is asked for without a list length gets the headline's."""
    known = findings.keys
    if not findings.columns:
        usual = dict.fromkeys([findings.metric, *(f"{name}@{findings.k}" for name in _USUAL_METRICS)])
        return [key for key in usual if key in known][:_MOST_USUAL]
    keys = [name if "@" in name else f"{name}@{findings.k}" for name in findings.columns]
    for key in keys:
        if key not in known:
            raise InputError(f"'columns' names {key}, which not every run has measured. {nearest(key, known)}")
    return list(dict.fromkeys(keys))


def paper_table(findings: Findings, keys: Sequence[str]) -> str:
    """The methods in the order in which they were named, as LaTeX."""
    methods = findings.methods
    tested = {key: differences(findings, key) if Accuracy.standing_for(key).key == key else {} for key in keys}
    names = [Cell("Method"), *(Cell(method.name) for method in methods)]
    columns = [_column(methods, key, tested[key]) for key in keys]
    # Wrapped names make a table too tall for a float, so columns that nobody asked for give way first.
    while not findings.columns and len(columns) > _FEWEST_USUAL and not fits_across([names, *columns]):
        columns.pop()
    notes = []
    if any(len(method.results) > 1 for method in methods):
        notes.append(r"Mean $\pm$ standard deviation over seeds.")
    if len(methods) > 1:
        notes.append("The best is in bold.")
    if any(tested.values()):
        notes.append(
            f"$^{{{_BETTER}}}$Better and $^{{{_WORSE}}}$worse in accuracy than {escape(str(findings.baseline))} "
            f"(paired $t$-test over users, with Holm's correction in each column, $p < {LEVEL}$)."
        )
    return fitted([names, *columns], " ".join(notes))


def _column(methods: Sequence[Method], key: str, tested: dict[str, Difference]) -> list[Cell]:
    term = term_for(key)
    assert term is not None
    scores = [method.scores(key) for method in methods]
    means = [float(one.mean()) for one in scores]
    form = format_for(max(scores, key=lambda one: one.mean()))
    # Equal as printed is equally bold. Of an outside metric without its code, the better direction is not known.
    best = {"higher": max(means), "lower": min(means)}.get(term.better) if len(methods) > 1 else None
    cells = [Cell(term.symbol, mark={"higher": r"\uparrow", "lower": r"\downarrow"}.get(term.better, ""))]
    for method, by_seed, mean in zip(methods, scores, means, strict=True):
        cells.append(
            Cell(
                format(mean, form),
                spread=format(by_seed.std(ddof=1), form) if len(by_seed) > 1 else "",
                is_bold=best is not None and format(mean, form) == format(best, form),
                mark=_mark(tested.get(method.name)),
                indent=max(0, len(format(max(means), form)) - len(format(mean, form))),
            )
        )
    return cells


def _mark(difference: Difference | None) -> str:
    if difference is None or difference.p >= LEVEL:
        return ""
    return _BETTER if difference.gain > 0 else _WORSE
