"""The kinds of argument that several verbs take."""

import os
from collections.abc import Sequence
from typing import Any, Literal

type Place = str | os.PathLike[str]
type Files = Sequence[Place] | Place | None
type ModelName = str | type
type Use = Literal["refit", "measured"]


def given(**keywords: Any) -> dict[str, Any]:
    """The keywords that the caller did not leave at `None`."""
    return {name: value for name, value in keywords.items() if value is not None}
