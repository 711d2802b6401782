"""A verdict for each row, from all the columns that speak of feedback."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pyarrow as pa

from recbole_debias.data.feedback import doubts, kinds, ratings
from recbole_debias.data.feedback.flags import flag, ignoring
from recbole_debias.data.feedback.rules import ANSWERS, STATUS_NAMES, YES_AND_NO, Role, Verdict, role_of
from recbole_debias.data.reading import values
from recbole_debias.data.reading.names import names_rating, plain, words
from recbole_debias.errors import InputError
from recbole_debias.settings.schema import DataSettings

_AMOUNTS = (Role.QUANTITY, Role.MONEY, Role.PRICE, Role.WEIGHT)
_MOST_ANSWERS = 12
_NEGATIVE = r"\D{0,4}[-(\u2212]\D{0,4}\d"


@dataclass
class Judgement:
    columns: dict[str, np.ndarray] = field(default_factory=dict)  # `verdict`, and perhaps `rating` and `amount`.
    roles: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def worth_reading(heads: Mapping[str, pa.ChunkedArray], settings: DataSettings) -> list[str]:
    """The columns that may hold feedback, going by their names and their first rows."""

    def is_worth(name: str, head: pa.ChunkedArray) -> bool:
        role = role_of(name)
        if role is Role.PRICE and any(role_of(other) is Role.QUANTITY for other in heads):
            return False
        if role not in (None, Role.CONTEXT):
            return True
        if STATUS_NAMES.fullmatch(words(name)):
            return True
        if role is Role.CONTEXT:
            return False
        numbers = _as_numbers(head)
        if numbers is None:
            return kinds.has_known_kind(head, settings)
        return doubts.may_be_feedback(name, numbers) or doubts.may_be_quantity(name, numbers)

    return [] if settings.threshold is None else [name for name, head in heads.items() if is_worth(name, head)]


def judge(
    events: pd.DataFrame,
    named: Mapping[str, tuple[str, pa.ChunkedArray]],
    others: Mapping[str, pa.ChunkedArray],
    settings: DataSettings,
    is_history: bool,
) -> Judgement:
    """`named` has the name and cells of the `rating`, `label` and `event` columns; `others` are `worth_reading`.

    Under `threshold: auto` the verdicts leave out the ratings, whose scale is for the training rows to set.
    """
    judge = _Judge(events, settings, is_history)
    if "rating" in named:
        judge.read_rating(*named["rating"], is_overruled="label" in named)
    if settings.threshold is None:
        judge.result.columns["verdict"] = np.full(len(events), Verdict.LIKE, np.int8)
        judge.result.notes.append("Every row counts as a like, as the threshold is empty.")
        return judge.result
    if "label" in named:
        judge.read_named_label(*named["label"])
    if "event" in named:
        judge.read_kinds(*named["event"])
    judge.read_others(others)
    return judge.conclude()


def _as_numbers(cells: pa.ChunkedArray) -> np.ndarray | None:
    """Numbers, with 1, 0 and -1 for words such as yes, no and dislike; `None` if the cells hold other text."""
    if (floats := values.as_floats(cells)) is not None:
        return floats
    texts, places = values.distinct_text(cells)
    numbers = values.parse_numbers(texts.str.replace(r"\s*[%$€£¥]\s*", "", regex=True)).astype(float)
    if (is_word := numbers.isna() & texts.notna()).sum() > 2 * len(ANSWERS):
        return None
    numbers[is_word] = [ANSWERS.get(words(text) or text, np.nan) for text in texts[is_word]]
    return numbers.to_numpy(float)[places] if numbers.count() == texts.count() else None


def _is_yes_or_no(numbers: np.ndarray) -> bool:
    return bool((np.isin(numbers, (-1, 0, 1)) | np.isnan(numbers)).all())


class _Judge:
    """Gathers what each column says of each row."""

    def __init__(self, events: pd.DataFrame, settings: DataSettings, is_history: bool) -> None:
        self.events, self.settings, self.is_history = events, settings, is_history
        self.result = Judgement()
        self.stated: list[np.ndarray] = []  # Verdicts of ratings and labels.
        self.of_kinds: list[np.ndarray] = []
        self.objections: list[np.ndarray] = []  # Verdicts of columns that can only speak against a row.
        self.amounts: dict[Role, tuple[str, np.ndarray]] = {}
        self.has_labels = False
        self.has_one_rule = False  # The user named the column that makes likes; the others can only take them back.

    def _filled(self, verdict: Verdict) -> np.ndarray:
        return np.full(len(self.events), verdict, np.int8)

    def read_rating(self, name: str, cells: pa.ChunkedArray, is_overruled: bool) -> None:
        settings, threshold = self.settings, self.settings.threshold
        if is_overruled:
            self.result.roles[name] = "overruled by the label"
            return
        numbers = _as_numbers(cells)
        numbers = values.numbers(cells, name) if numbers is None else numbers
        is_rating = names_rating(settings, name) or role_of(name) is Role.GRADE
        decides = isinstance(threshold, dict) or ratings.is_judged_by_scale(settings)
        if settings.unrated_values or (is_rating and decides and settings.infer_columns):
            numbers, placeholders = ratings.without_placeholders(name, numbers, settings, may_ask=not self.is_history)
            if placeholders:
                self.result.notes.append(f"In '{name}', {', '.join(f'{v:g}' for v in placeholders)} means not rated.")
        self.result.columns["rating"] = numbers
        if isinstance(threshold, dict):
            [least] = threshold.values()
            # A low rating takes a like back. A short watch or a click that was not made does not.
            role = role_of(name)
            is_opinion = is_rating or role is Role.OPINION or (role is None and not _is_yes_or_no(numbers))
            self.stated.append(ratings.verdicts(numbers, least, Verdict.DISLIKE if is_opinion else Verdict.SHOWN))
            self.has_one_rule = not is_rating
            self.result.roles[name] = "rating" if is_rating else "threshold"
            likes = (numbers >= least).sum()
            self.result.notes.append(f"Likes are rows whose '{name}' is {least:g} or more: {likes:,} of them.")
        else:
            self.stated.append(self._filled(Verdict.SILENT if decides else Verdict.LIKE))

    def read_named_label(self, name: str, cells: pa.ChunkedArray) -> None:
        numbers = _as_numbers(cells)
        if numbers is None or not _is_yes_or_no(numbers):
            raise InputError(
                f"The label column '{name}' holds more than 1/0, true/false or yes/no. For numbers give the least "
                f"like, as {flag('threshold', {name: 4})}; for kinds of event give {flag('EVENT_FIELD', name)}."
            )
        self._read_answers(name, numbers, Role.OPINION if role_of(name) is Role.OPINION else Role.LABEL)
        self.has_one_rule = True

    def read_kinds(self, name: str, cells: pa.ChunkedArray) -> None:
        verdicts, note = kinds.judge_kinds(name, cells, self.settings, self.is_history)
        if self.has_one_rule:
            self.objections.append(np.where(verdicts >= Verdict.DISLIKE, verdicts, np.int8(Verdict.SILENT)))
        else:
            self.of_kinds.append(verdicts)
            self.result.notes.append(note)
        self.result.roles[name] = Role.EVENT.value

    def _read_answers(self, name: str, numbers: np.ndarray, role: Role) -> None:
        yes, no = YES_AND_NO[role]
        minus = no if role in (Role.OBJECTION, Role.SKIP) else Verdict.DISLIKE
        if role is Role.OPINION and (numbers < 0).any():  # Between 1 and -1, a 0 is no opinion.
            no = Verdict.SHOWN
        choices = [np.int8(verdict) for verdict in (yes, no, minus)]
        verdicts = np.select([numbers > 0, numbers == 0, numbers < 0], choices, np.int8(Verdict.SILENT))
        (self.objections if role is Role.OBJECTION else self.stated).append(verdicts)
        self.has_labels |= role is not Role.OBJECTION
        self.result.roles[name] = role.value
        meaning = "no like" if role in (Role.OBJECTION, Role.SKIP) else "a like"
        self.result.notes.append(f"A yes in '{name}' is {meaning}: {(numbers > 0).sum():,} of {len(numbers):,} rows.")

    def read_others(self, others: Mapping[str, pa.ChunkedArray]) -> None:
        roles = {name: role_of(name) for name in others}
        filtered = {plain(name) for name in self.settings.val_interval or {}}
        # In a log of clicks, a like that was not given is no dislike.
        is_log = Role.EVENT in roles.values() or sum(role in YES_AND_NO for role in roles.values()) > 1
        unexplained = {}
        for name, cells in others.items():
            role = roles[name]
            if self._is_kinds(name, role, cells):
                self.read_kinds(name, cells)
            elif (numbers := _as_numbers(cells)) is None:
                if role in _AMOUNTS:
                    self._refuse_hidden_returns(name, role, cells)
                if self._is_worded_answer(role, cells):
                    self.read_kinds(name, cells)
            elif plain(name) in filtered:
                self.has_labels |= role not in _AMOUNTS  # The user's filter has judged this column.
            elif np.isnan(numbers).all():
                continue
            elif role in _AMOUNTS:
                self.amounts.setdefault(role, (name, numbers))
            elif role is Role.OBJECTION or (role is Role.CLICK and not self.has_one_rule):
                self._read_answers(name, numbers, role)
            elif role in YES_AND_NO and _is_yes_or_no(numbers) and not self.has_one_rule:
                self._read_answers(name, numbers, Role.DEED if role is Role.OPINION and is_log else role)
            elif role is Role.GRADE and _is_yes_or_no(numbers) and self.settings.RATING_FIELD and not self.stated:
                self._read_answers(name, numbers, Role.LABEL)
            else:
                unexplained[name] = numbers
        if not (self.stated or self.has_labels or self.is_history):
            if any((verdicts > Verdict.VIEW).any() for verdicts in self.of_kinds):
                unexplained = {name: one for name, one in unexplained.items() if roles[name] is Role.GRADE}
            doubts.refuse_doubtful(self.events, unexplained, self.settings)

    def _is_kinds(self, name: str, role: Role | None, cells: pa.ChunkedArray) -> bool:
        if role is Role.EVENT and not self.has_one_rule:
            return True
        return (
            role not in YES_AND_NO and values.as_floats(cells) is None and kinds.holds_kinds(name, cells, self.settings)
        )

    def _refuse_hidden_returns(self, name: str, role: Role, cells: pa.ChunkedArray) -> None:
        """Amounts that are not all numbers can be left unused only if none looks negative."""
        if role is not Role.QUANTITY and not values.distinct_text(cells)[0].dropna().str.match(_NEGATIVE).any():
            return
        try:
            values.numbers(cells, name)
        except InputError as error:
            raise InputError(f"{error} Correct it, or give {ignoring([name], self.settings)}.") from None

    def _is_worded_answer(self, role: Role | None, cells: pa.ChunkedArray) -> bool:
        """A label or a grade in words that no rule knows, such as ja and nein, or good and bad."""
        if role not in (*YES_AND_NO, Role.GRADE) or (self.stated and role is not Role.OBJECTION):
            return False
        if role is Role.GRADE and not self.settings.RATING_FIELD:
            return False
        texts, places = values.distinct_text(cells)
        return 1 < texts.count() <= _MOST_ANSWERS and not doubts.describes_user_or_item(self.events, places)

    def conclude(self) -> Judgement:
        of_kinds = np.max(self.of_kinds, axis=0) if self.of_kinds else None
        if self.stated:
            verdict = np.max(self.stated, axis=0)
            if of_kinds is not None:  # A view whose label says no is no like.
                is_passed_over = (verdict == Verdict.SHOWN) & (of_kinds == Verdict.VIEW)
                verdict = np.where(is_passed_over, verdict, np.maximum(verdict, of_kinds))
        else:
            verdict = self._filled(Verdict.LIKE) if of_kinds is None else of_kinds
        verdict = np.max([self._with_amounts(verdict), *self.objections], axis=0)
        if not (self.stated or self.result.roles):
            self.result.notes.append("Every row counts as a like: no column says otherwise.")
        self.result.columns["verdict"] = verdict
        return self.result

    def _with_amounts(self, verdict: np.ndarray) -> np.ndarray:
        """Amounts below zero are returns, and weights below zero are dislikes. Zero makes no like."""
        if Role.WEIGHT in self.amounts:
            name, weights = self.amounts[Role.WEIGHT]
            if not (self.stated or self.of_kinds):
                verdict[weights == 0] = Verdict.SHOWN
            verdict[weights < 0] = Verdict.DISLIKE
            self._note_amounts(name, Role.WEIGHT, weights, "are dislikes")
        role = next((role for role in (Role.QUANTITY, Role.MONEY) if role in self.amounts), None)
        if role is None:
            if Role.PRICE in self.amounts:  # It does not say how much was returned.
                name, prices = self.amounts[Role.PRICE]
                if (prices < 0).any():
                    verdict[prices < 0] = Verdict.RETURN
                    self._note_amounts(name, Role.PRICE, prices, "are returns")
            return verdict
        name, amounts = self.amounts[role]
        if not self.of_kinds:
            may_be_bought = (verdict == Verdict.LIKE) | ((verdict == Verdict.SILENT) & (not self.has_one_rule))
            if role is Role.QUANTITY and not self.stated:
                verdict[may_be_bought & (amounts == 0)] = Verdict.SILENT
            verdict[may_be_bought & (amounts > 0)] = Verdict.PURCHASE
        verdict[(amounts < 0) & (verdict != Verdict.DISLIKE)] = Verdict.RETURN
        self.result.columns["amount"] = np.abs(amounts)
        self._note_amounts(name, role, amounts, "are returns, and a full return takes the like back")
        return verdict

    def _note_amounts(self, name: str, role: Role, amounts: np.ndarray, meaning: str) -> None:
        self.result.roles[name] = role.value
        if negative := (amounts < 0).sum():
            self.result.notes.append(f"The {negative:,} rows with a negative '{name}' {meaning}.")
