"""Progress bars and tables on a terminal, plain lines anywhere else."""

import logging
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

_LOGGER = logging.getLogger("recbole_debias")


def shows_bars() -> bool:
    return sys.stderr.isatty()


def progress[Item](items: Iterable[Item], label: str, total: int, show: bool = True) -> Iterable[Item]:
    if not (show and shows_bars()):
        return items
    from rich.console import Console
    from rich.progress import track

    return track(items, label, total=total or None, console=Console(stderr=True), transient=True)


@contextmanager
def _handled_by(handler: logging.Handler) -> Iterator[None]:
    _LOGGER.addHandler(handler)
    try:
        yield
    finally:
        _LOGGER.removeHandler(handler)
        handler.close()


@contextmanager
def logging_to_screen() -> Iterator[Callable[[str], None]]:
    """Show our log on standard error, unless the caller has set up logging already. Yields a way to set its level."""
    handler = logging.NullHandler() if _LOGGER.hasHandlers() else logging.StreamHandler()
    before = _LOGGER.level
    _LOGGER.setLevel(before or logging.INFO)
    try:
        with _handled_by(handler):
            yield _LOGGER.setLevel
    finally:
        _LOGGER.setLevel(before)


class _FileHandler(logging.FileHandler):
    def handleError(self, record: logging.LogRecord) -> None:
        """A full disk is reported once, by the write that needs it, not with a traceback for each line."""

    def close(self) -> None:
        with suppress(OSError):
            super().close()


@contextmanager
def recording_log() -> Iterator[list[logging.LogRecord]]:
    """Yields a list that gets each record, for a log file that cannot be opened yet."""
    records: list[logging.LogRecord] = []
    handler = logging.Handler()
    handler.emit = records.append  # type: ignore[method-assign, assignment]
    with _handled_by(handler):
        yield records


@contextmanager
def logging_to_file(path: Path, earlier: Iterable[logging.LogRecord] = ()) -> Iterator[None]:
    handler = _FileHandler(path, encoding="utf-8")
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    for record in earlier:
        handler.handle(record)
    with _handled_by(handler):
        yield


def print_metrics(title: str, metrics: Mapping[str, float]) -> None:
    """A row for each metric and a column for each K."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    names, lengths = (list(dict.fromkeys(key.split("@")[side] for key in metrics)) for side in (0, 1))
    table = Table("", box=box.SIMPLE_HEAD)
    for k in lengths:
        table.add_column(f"@{k}", justify="right")
    for name in names:
        row = [metrics[f"{name}@{k}"] for k in lengths]
        table.add_row(name, *(f"{value:,.1f}" if max(row) > 1 else f"{value:.4f}" for value in row))
    Console().print(Text(title), table, soft_wrap=True)


def headline(result: Mapping[str, Any]) -> str:
    """A finished run in a few words: what was trained on what, and its test score."""
    backbone = f" ({result['backbone']})" if result["backbone"] else ""
    metric = result["valid_metric"]
    when = " (before its updates)" if "update" in result else ""
    return f"{result['model']}{backbone} on {result['dataset']}: test {metric} {result['test_result'][metric]}{when}"
