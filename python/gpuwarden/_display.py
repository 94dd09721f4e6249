"""How results look in a terminal and in a notebook. Text from logs is only ever shown as text."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime

MISSING = "-"
MAX_TEXT = 40
MAX_LISTED = 10


def cell(value: object) -> str:
    if value is None:
        return MISSING
    if isinstance(value, float):
        return f"{value:.0f}" if 1e3 <= abs(value) < 1e7 else f"{value:.4g}"
    if isinstance(value, datetime):
        return value.strftime("%Y-%m-%d %H:%M:%S.%f")[:-3]
    return "".join(own if own.isprintable() else "\ufffd" for own in str(value))


def escape(value: object) -> str:
    from html import escape

    # Notebooks typeset what lies between two dollar signs of one element.
    return escape(cell(value)).replace("$", "<span>$</span>")


def text_table(columns: Mapping[str, Sequence[object]], width: int = 100) -> str:
    """The columns that fit in `width`, and then the names of the rest."""
    lines = [""] * (1 + len(next(iter(columns.values()))))
    rest: list[str] = []
    for name, values in columns.items():
        texts = [name, *(_shorten(cell(value)) for value in values)]
        room = max(map(len, texts))
        if rest or len(lines[0]) + room > width:
            rest.append(name)
            continue
        align = str.ljust if any(isinstance(value, str) for value in values) else str.rjust
        lines = [f"{line}{align(text, room)}  " for line, text in zip(lines, texts, strict=True)]
    more = [f"More columns: {', '.join(rest)}"] if rest else []
    return "\n".join([*map(str.rstrip, lines), *more])


def _shorten(text: str) -> str:
    half = MAX_TEXT // 2
    return text if len(text) <= MAX_TEXT else f"{text[: half - 1]}…{text[-half:]}"


def html_table(columns: Mapping[str, Sequence[object]]) -> str:
    is_text = [any(isinstance(value, str) for value in own) for own in columns.values()]

    def row(tag: str, values: Iterable[object]) -> str:
        cells = []
        for value, left in zip(values, is_text, strict=True):
            wrap = "min-width:24em" if len(cell(value)) > 60 else "white-space:nowrap"
            style = f"text-align:{'left' if left else 'right'};{wrap}"
            cells.append(f'<{tag} style="{style}">{escape(value)}</{tag}>')
        return f"<tr>{''.join(cells)}</tr>"

    body = "".join(row("td", values) for values in zip(*columns.values(), strict=True))
    content = f"<thead>{row('th', columns)}</thead><tbody>{body}</tbody>"
    return f'<div style="overflow-x:auto"><table style="table-layout:auto">{content}</table></div>'


def heading(text: str) -> str:
    return f"<p><b>{escape(text)}</b></p>"


def paragraph(texts: Iterable[str | None]) -> str:
    content = "<br>".join(escape(text) for text in texts if text)
    return content and f"<p>{content}</p>"


def lines(*texts: str | None) -> str:
    return "\n".join(cell(text) for text in texts if text)


def listing(texts: Sequence[str]) -> str:
    more = f"And {len(texts) - MAX_LISTED} more." if len(texts) > MAX_LISTED else None
    return lines(*(f"- {text}" for text in texts[:MAX_LISTED]), more)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
