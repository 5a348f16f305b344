"""Writes to the terminal. A page's text can do nothing there but be read."""

import logging
import re
import shutil
import sys
import textwrap
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import click

# Control codes, and the marks that reorder text.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
SECONDS_BETWEEN_LINES = 5


def styled(text: object, **style: Any) -> str:
    return click.style(_UNSAFE.sub("", str(text)), **style) if style else _UNSAFE.sub("", str(text))


def say(text: object = "", indent: int = 0, err: bool = False, **style: Any) -> None:
    """One paragraph, wrapped on a terminal and on one line elsewhere."""
    lines = [styled(text)]
    if (sys.stderr if err else sys.stdout).isatty():
        width = max(shutil.get_terminal_size().columns - indent - 1, 20)
        lines = textwrap.wrap(lines[0], width, break_long_words=False, break_on_hyphens=False) or [
            ""
        ]
    for line in lines:
        click.echo(" " * indent + styled(line, **style), err=err)


def verbatim(text: str, indent: int = 0, **style: Any) -> None:
    for line in text.split("\n"):
        click.echo(" " * indent + styled(line, **style))


def complain(text: str) -> None:
    say(text, err=True, fg="red")


def print_json(value: object) -> None:
    import msgspec

    text = msgspec.json.format(msgspec.json.encode(value)).decode()
    click.echo(_UNSAFE.sub(lambda match: f"\\u{ord(match[0]):04x}", text))


def count(number: float, noun: str) -> str:
    return f"{number:,.10g} {noun}{'' if number == 1 else 's'}"


class _LogLines(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage(), err=True, dim=True)


def show_logs() -> None:
    logger = logging.getLogger("kbsync")
    logger.handlers, logger.propagate = [_LogLines()], False
    logger.setLevel(logging.INFO)


@contextmanager
def progress() -> Iterator[Callable[[str, int, int], None]]:
    """Bars on a terminal, and now and then a plain line elsewhere."""
    if not sys.stderr.isatty():
        last = {"": 0.0}

        def line(stage: str, done: int, total: int) -> None:
            if time.monotonic() - last.setdefault(stage, time.monotonic()) > SECONDS_BETWEEN_LINES:
                last[stage] = time.monotonic()
                say(f"{stage}: {done:,} of {total:,} pages", err=True)

        yield line
        return

    from rich import progress as bars
    from rich.console import Console

    columns = "{task.description:8}", bars.BarColumn(), bars.MofNCompleteColumn(), "pages"
    with bars.Progress(
        *columns, bars.TimeElapsedColumn(), console=Console(stderr=True), transient=True
    ) as display:
        tasks: dict[str, bars.TaskID] = {}

        def bar(stage: str, done: int, total: int) -> None:
            if stage not in tasks:
                tasks[stage] = display.add_task(stage)
            display.update(tasks[stage], completed=done, total=total)

        yield bar
