"""A column of kinds of event, such as views, purchases and returns."""

import numpy as np
import pandas as pd
import pyarrow as pa

from recbole_debias.data.feedback import rules
from recbole_debias.data.feedback.flags import ambiguous, flag, ignoring
from recbole_debias.data.feedback.rules import MEANINGS, Verdict
from recbole_debias.data.reading import values
from recbole_debias.data.reading.names import plain, words
from recbole_debias.settings.schema import DataSettings

_MOST_KINDS = 50
_MOST_LISTED = 12
_IN_WORDS = {verdict: word for word, verdict in MEANINGS.items()} | {Verdict.SHOWN: "no like", Verdict.VIEW: "like"}
_IN_WORDS |= {Verdict.PURCHASE: "like", Verdict.SILENT: "ignored"}


def _key(kind: object) -> str:
    return plain(kind) if str(kind)[:1].isalpha() else str(kind)  # -1 is not 1.


def _verdicts(kinds: pd.Series, settings: DataSettings) -> list[Verdict | None]:
    given = {_key(kind): MEANINGS[meaning] for kind, meaning in (settings.event_kinds or {}).items()}
    return [Verdict.SILENT if pd.isna(kind) else given.get(_key(kind), rules.verdict_of(kind)) for kind in kinds]


def holds_kinds(name: str, cells: pa.ChunkedArray, settings: DataSettings) -> bool:
    """Whether the values show that this is a column of events, though its name does not."""
    kinds = values.distinct_text(cells)[0].dropna()
    if not 0 < len(kinds) <= _MOST_KINDS or values.parse_numbers(kinds).notna().any():
        return False
    known = [verdict for verdict in _verdicts(kinds, settings) if verdict is not None]
    takes_back = any(verdict >= Verdict.DISLIKE for verdict in known)
    if rules.STATUS_NAMES.fullmatch(words(name)) and takes_back:
        return True
    says_more_than_like = takes_back or Verdict.SHOWN in known
    return len(known) > max(1, len(kinds) / 2) and (says_more_than_like or len(known) == len(kinds))


def judge_kinds(name: str, cells: pa.ChunkedArray, settings: DataSettings, is_history: bool) -> tuple[np.ndarray, str]:
    """Each row's verdict, and a line for the summary."""
    kinds, places = values.distinct_text(cells)
    counts = np.bincount(places, minlength=len(kinds))
    by_count = np.argsort(-counts, kind="stable")
    is_chosen = plain(name) in map(plain, settings.val_interval or {})
    if len(kinds) > 20 * _MOST_KINDS and not is_chosen:
        problem = f"The column '{name}' has {len(kinds):,} different values, too many for kinds of event."
        raise ambiguous(problem, {ignoring([name], settings): "leaves the column unread"})
    found = _verdicts(kinds, settings)
    unknown = [kinds[place] for place in by_count if found[place] is None]
    # A kind that the user asked for by name is a like, and so is the only kind of a whole file.
    if unknown and not is_chosen and (len(kinds) > 1 or (is_history and settings.event_kinds)):
        given = settings.event_kinds or {}
        raise ambiguous(
            f"The column '{name}' holds kinds of event whose meaning is not known: {unknown[:_MOST_KINDS]}.",
            {
                flag("event_kinds", given | dict.fromkeys(unknown[:_MOST_KINDS], "like")): (
                    f"counts them as likes; each may be one of {', '.join(MEANINGS)}"
                ),
                ignoring([name], settings): "leaves the column unread",
            },
        )
    verdicts = [Verdict.LIKE if verdict is None else verdict for verdict in found]
    if kinds.isna().all():
        verdicts = [Verdict.VIEW] * len(kinds)

    names = kinds.fillna("(blank)")
    listed = [f"{names[place]} {counts[place]:,} ({_IN_WORDS[verdicts[place]]})" for place in by_count[:_MOST_LISTED]]
    note = f"Kinds of event in '{name}': {', '.join(listed)}{', ...' if len(kinds) > _MOST_LISTED else ''}."
    likes = [verdict for verdict in verdicts if Verdict.VIEW <= verdict <= Verdict.PURCHASE]
    if len(likes) > 1:
        strongest = [place for place in by_count if verdicts[place] == max(likes)][:1]
        taking_back = [place for place in by_count if verdicts[place] >= Verdict.DISLIKE]
        example = flag("val_interval", {name: [kinds[place] for place in strongest + taking_back]})
        note += f" To keep only some, give for example {example}."
    return np.array(verdicts, np.int8)[places], note


def has_known_kind(head: pa.ChunkedArray, settings: DataSettings) -> bool:
    kinds = values.distinct_text(head)[0].dropna()
    return len(kinds) <= _MOST_KINDS and any(verdict is not None for verdict in _verdicts(kinds, settings))
