"""The names under which people keep each column."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from recbole_debias.settings.schema import DataSettings


@dataclass(frozen=True)
class Column:
    names: Sequence[str]  # Best first.
    setting: str | None = None  # The setting that names it; only a required column has one.

    @cached_property
    def plain_names(self) -> list[str]:
        return [plain(name) for name in self.names]


def _untyped(name: object) -> str:
    return re.sub(r":(token|float)(_seq)?$", "", str(name).strip(), flags=re.IGNORECASE)


def plain(name: object) -> str:
    """A column name without RecBole's type, letter case, spaces or punctuation."""
    return re.sub(r"[\W_]+", "", _untyped(name).lower())


def shown(name: object) -> str:
    """A column name as messages and flags give it."""
    return _untyped(name)[:60]


def words(name: object) -> str:
    """`isClicked` and `IS_CLICKED` both give `is clicked`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", _untyped(name))
    return " ".join(re.findall(r"[^\W_]+", spaced.lower()))


def _with_id(*nouns: str) -> list[str]:
    return [*(f"{noun}_id" for noun in nouns), *nouns]


def _with_endings(nouns: Sequence[str], endings: Sequence[str]) -> list[str]:
    return [f"{noun}_{ending}" for ending in endings for noun in nouns]


_USERS = ("user", "customer", "visitor", "member", "reviewer", "client", "session")
_MORE_USERS = ("account", "buyer", "shopper", "cust", "subscriber", "reader", "listener", "viewer", "player", "profile")
_ITEMS = ("item", "movie", "product", "book", "article", "track", "song", "video", "artist", "game", "business")
_MORE_ITEMS = ("prod", "sku", "goods", "film", "recipe", "course", "app", "listing", "post", "venue", "hotel", "offer")
_KEYS = ("code", "no", "nr", "number", "key", "uuid", "idx")

# The first name of each is the setting's default. New names go last, so that a stored run finds the column it had.
_USUAL = {
    "USER_ID_FIELD": [
        *(*_with_id(*_USERS), "uid", *_with_id(*_MORE_USERS), *_with_endings([*_USERS, *_MORE_USERS], _KEYS)),
        *("customer_unique_id", "user_pseudo_id", "full_visitor_id", "household_key", "household_id", "user_name"),
    ],
    "ITEM_ID_FIELD": [
        *(*_with_id(*_ITEMS, "anime", "news", "content"), "iid", "sku", "asin", "isbn", "stock_code", "parent_asin"),
        *(*_with_id(*_MORE_ITEMS), *_with_endings(_ITEMS, [*_KEYS, "sku"]), "variant_id", "isbn13", "ean", "upc"),
    ],
    "RATING_FIELD": ["rating", "ratings", "stars", "overall", "book_rating", "star_rating", "user_rating", "score"],
    "TIME_FIELD": [
        *("timestamp", "time", "datetime", "date", "ts", "created_at", "event_time", "unix_review_time"),
        *("invoice_date", "order_date"),
    ],
    "LABEL_FIELD": ["label"],
    "EVENT_FIELD": ["event"],
    "INTERVENE_MASK": ["intervene_mask"],
}
_DEEDS = ("event", "order", "purchase", "transaction", "interaction", "review", "rating", "click", "view", "watch")
# Tried only with `infer_columns`.
_INFERRED = {
    "RATING_FIELD": [
        *_with_endings(["review", "my", "your", "user", "customer", "overall"], ["rating", "score", "stars"]),
        *("rating_value", "rating_score", "star", "num_stars"),
    ],
    "TIME_FIELD": [*_with_endings(_DEEDS, ["timestamp", "datetime", "date"]), "unix_time", "time_ms", "timestamp_ms"],
}
TITLES = ["title", "name", *(f"{noun}_{kind}" for noun in _ITEMS for kind in ("title", "name"))]
TITLES += ["description", *_with_endings(_ITEMS, ["description", "desc"]), "prod_name", "headline", "desc"]


def usual(setting: str) -> Sequence[str]:
    """The usual names of the column that a setting such as `USER_ID_FIELD` names."""
    return _USUAL[setting]


def is_named(settings: DataSettings, setting: str) -> bool:
    """Whether the user chose this column, or left it to the usual names."""
    return getattr(settings, setting) != _USUAL[setting][0]


def column(settings: DataSettings, setting: str, required: bool = False) -> Column:
    """A column that the user names must exist; otherwise its usual names are tried."""
    if is_named(settings, setting):
        return Column([getattr(settings, setting)], setting)
    inferred = _INFERRED.get(setting, []) if settings.infer_columns else []
    return Column([*_USUAL[setting], *inferred], setting if required else None)


def catalogue_id(settings: DataSettings) -> Column:
    return Column([settings.ITEM_ID_FIELD, *_USUAL["ITEM_ID_FIELD"], "id"], "ITEM_ID_FIELD")


def names_rating(settings: DataSettings, name: str) -> bool:
    names = column(settings, "RATING_FIELD").names if settings.RATING_FIELD else []
    return plain(name) in map(plain, ["rating", *names])
