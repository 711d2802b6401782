"""The rules by which columns and their values are understood. Patterns match lower-case words with single spaces."""

import re
from enum import Enum, IntEnum

from recbole_debias.data.reading.names import words


class Verdict(IntEnum):
    """What a row says. Where its columns differ, the highest holds."""

    SILENT = 0  # Nothing, as a blank rating.
    SHOWN = 1  # The user passed it over. That is no like, and takes none back.
    VIEW = 2  # A like, unless the user has said otherwise.
    LIKE = 3
    PURCHASE = 4  # A like, until all of it is returned.
    DISLIKE = 5
    RETURN = 6


# As the setting `event_kinds` spells them.
MEANINGS = {"ignore" if verdict is Verdict.SILENT else verdict.name.lower(): verdict for verdict in Verdict}


class Role(Enum):
    """What a column holds, in the words of the summary."""

    EVENT = "kind of event"
    LABEL = "label"
    OPINION = "like or dislike"
    CLICK = "click"
    DEED = "sign of a like"
    SKIP = "skip"
    OBJECTION = "dislike or return"
    QUANTITY = "quantity"
    MONEY = "amount"
    PRICE = "price"
    WEIGHT = "weight"
    ENGAGEMENT = "engagement"  # More is better, but only the user can say how much makes a like.
    GRADE = "grade"  # Perhaps a rating.
    CONTEXT = "context"  # No feedback, whatever its values look like.


# The verdicts of a yes and of a no.
YES_AND_NO = {
    Role.LABEL: (Verdict.LIKE, Verdict.SHOWN),
    Role.OPINION: (Verdict.LIKE, Verdict.DISLIKE),
    Role.CLICK: (Verdict.VIEW, Verdict.SHOWN),
    Role.DEED: (Verdict.LIKE, Verdict.SHOWN),
    Role.SKIP: (Verdict.SHOWN, Verdict.VIEW),
    Role.OBJECTION: (Verdict.DISLIKE, Verdict.SILENT),
}
ANSWERS = {
    **dict.fromkeys(["true", "t", "yes", "y", "up", "positive", "pos", "like", "liked", "thumbs up", "👍"], 1.0),
    **dict.fromkeys(["false", "f", "no", "n"], 0.0),
    **dict.fromkeys(["down", "negative", "neg", "dislike", "disliked", "thumbs down", "👎"], -1.0),
}


def _yes_or_no(stems: str) -> str:
    return rf"(?:(?:is|was|has|did|user|item|if) ?)*(?:{stems})(?: ?(?:flag|label|yn|ind|indicator|status|or not))?"


_WATCHING = r"(?:watch|play|view|listen|read|dwell|stay|scroll|engage|complet|finish|consum)[a-z]*"
_MEASURE = r"(?:ratio|rate|pct|percent[a-z]*|fraction|share|time|duration|secs?|seconds|ms|mins?|minutes|hours|depth)"

# The whole name must match, and the first match holds.
_COLUMN_NAMES = {
    Role.EVENT: r"(?:user ?)?(?:event|action|behaviou?r|interaction|activity)(?: ?(?:type|name|kind))?|btag|verb",
    Role.LABEL: _yes_or_no("label|target|y|relevant|positive|response"),
    Role.OPINION: _yes_or_no("liked?|thumbs?(?: ?up)?|voted? ?up|up ?voted?|(?:would ?)?recommend|recommended|enjoyed"),
    Role.CLICK: _yes_or_no("click(?:ed)?|clk|(?:long ?)?view(?:ed)?|watch(?:ed)?|play(?:ed)?|read|opened|interacted"),
    Role.DEED: _yes_or_no(
        "buy|bought|purchased?|order(?:ed)?|book(?:ed|ing)|conver(?:t|ted|sion)|(?:add(?:ed)? ?to ?)?cart|"
        "fav(?:ou?rited?)?|saved?|bookmark(?:ed)?|follow(?:ed)?|forward|shared?|finish(?:ed)?|completed?|installed"
    ),
    Role.SKIP: _yes_or_no("skip(?:ped)?|ignored|bounced?"),
    Role.OBJECTION: _yes_or_no(
        "hated?|disliked?|thumbs? ?down|down ?voted?|not ?interested|hide|hidden|return(?:ed)?|refund(?:ed)?|"
        "cancel(?:l?ed|lation)?|removed|deleted"
    ),
    Role.QUANTITY: r"(?!.*(?:return|refund|cancel|stock|avail|invent|hand|pack|min|max|price|unit of))"
    r"(?:.*(?:quantit|qty|\bunits\b).*|(?:n|num|number of) (?:items|products)|item count|menge|anzahl|cantidad)",
    Role.MONEY: r"(?:(?:order|net|sales?|line|total|purchase|transaction) ?)?(?:amount|amt|total|revenue|sales|spend)",
    Role.PRICE: r"(?:(?:unit|item|product|sales?|total) ?)?price",
    Role.WEIGHT: r"(?:(?:event|interaction|edge) ?)?(?:weight|strength|confidence)|"
    r"(?:(?:play|listen|click|purchase) ?)?(?:count|cnt)|plays|listens|clicks|purchases",
    Role.ENGAGEMENT: rf"(?:.* )?(?:{_WATCHING} ?{_MEASURE}|{_MEASURE} ?{_WATCHING}|progress|completion|dwell|"
    r"time ?(?:spent|on [a-z]+))(?: .*)?",
    Role.GRADE: r"(?!.*\b(?:avg|average|mean|count|num|number|total|id|date|time|timestamp|at|text|url)\b)"
    r".*(?:rating|score|\b(?:stars?|grade|rated|feedback|vote|satisfaction|sentiment|preference|nps|csat)\b).*|rate",
    Role.CONTEXT: r".*(?:price|cost|discount|category|weekday).*|"
    r".*\b(?:[a-z]*id|idx|index|no|nr|num|number|code|key|unnamed|mask|fold|split|avg|average|mean|count|"
    r"hour|hourmin|minute|day|dow|week|weekend|month|quarter|year|season|episode|holiday|time|date|timestamp|"
    r"position|pos|rank|slot|page|tab|step|order|seq|sequence|session|tax|fee|shipping|promo|"
    r"promotion|coupon|age|gender|sex|size|cat|genre|brand|department|store|channel|device|platform|mobile|os|"
    r"browser|source|region|country|city|zip|lat|latitude|lon|lng|longitude|group|segment|tier|variant|version|rand|"
    r"random|verified|reordered|helpful|useful|"
    r"comment|comments|text|summary|title|name|description|tag|tags|query|stock|gift|member|premium|new)\b.*",
}

_NOT = r"\b(?:not?|non|never) ?"
# Any word of a kind of event may match, and the first match holds.
_EVENT_KINDS = [
    (Verdict.RETURN, r"\b(?:return(?:s|ed)?\b(?! visit)|refund|cancel|charge ?back|void|credit note)"),
    (Verdict.DISLIKE, rf"{_NOT}(?:interest|like|recommend|for me)|\b(?:remov|delet|undo|dis ?lik|hate|hid(?:e|den)\b)"),
    (Verdict.DISLIKE, r"\bun ?(?:lik|fav|sav|follow|subscrib|bookmark|install|star|wish|cart|pin)|cart ?remov"),
    (Verdict.DISLIKE, r"thumbs? ?down|\b(?:down(?: ?vot[a-z]*)?|negative|block(?:ed)?|report(?:ed)?|swipe left)\b|👎"),
    (Verdict.DISLIKE, r"\b(?:reject|dismiss)"),
    (Verdict.SHOWN, rf"(?:{_NOT}|\bun)(?:click|view|watch|play|purchas|buy|bought|read|open|complet)"),
    (Verdict.SHOWN, r"impression|\b(?:impr?|show|shown|served|displayed|display|expos[a-z]+|view item list)\b"),
    (Verdict.SHOWN, r"\b(?:skip|ignor|fail|declin|abandon)"),
    (Verdict.LIKE, r"cart\b|basket|\b(?:bag\b|atc\b|wish|watch ?list|check ?out|add)"),
    (Verdict.PURCHASE, r"\b(?:purchas|buy|bought|order|transaction|sale|sold|paid|pay|ship|deliver|complet|fulfil)"),
    (Verdict.PURCHASE, r"\b(?:book(?:ed|ing)?|conver(?:t|ted|sion)|rent(?:al|ed)?)\b"),
    (
        Verdict.LIKE,
        r"thumbs? ?up|\b(?:lik|lov|fav|sav|bookmark|collect|follow|subscrib|shar|download|install|finish)|👍",
    ),
    (Verdict.LIKE, r"\b(?:up(?: ?vot[a-z]*)?|positive|star(?:red)?|swipe right|apply|applied|enroll(?:ed)?)\b"),
    (Verdict.VIEW, r"view|click|\b(?:pv|ipv|clk|tap|detail|visit|brows|open|play|watch|listen|stream|read|start)"),
    (Verdict.VIEW, r"\b(?:rat(?:e|ed|ing)|comment|select)"),
]
# Such a column is one of events as soon as it holds a kind that takes a like back.
STATUS_NAMES = re.compile(r".*(?:status|state|type|kind|outcome|result|reaction|feedback)")


def role_of(name: str) -> Role | None:
    return next((role for role, pattern in _COLUMN_NAMES.items() if re.fullmatch(pattern, words(name))), None)


def verdict_of(kind: str) -> Verdict | None:
    text = words(kind) or kind
    if len(text.split()) > 5:  # A sentence that mentions a return is not one.
        return None
    return next((verdict for verdict, pattern in _EVENT_KINDS if re.search(pattern, text)), None)
