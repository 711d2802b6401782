"""The kinds of argument that several verbs take."""

import os
from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

Place: TypeAlias = str | os.PathLike[str]
Files: TypeAlias = Sequence[Place] | Place | None
ModelName: TypeAlias = str | type
Use: TypeAlias = Literal["refit", "measured"]


def given(**keywords: Any) -> dict[str, Any]:
    """The keywords that the caller did not leave at `None`."""
    return {name: value for name, value in keywords.items() if value is not None}
