"""Text and tables for a terminal or a notebook. Whatever a user named stays text."""

from collections.abc import Sequence
from html import escape
from typing import Any

# Without these classes a notebook typesets whatever lies between two dollar signs.
_PLAIN = 'class="tex2jax_ignore mathjax_ignore"'


def number(value: float, digits: int = 4) -> str:
    """To that many significant digits, but with every whole digit of an ordinary large number."""
    return f"{value:,.0f}" if 10 ** (digits - 1) <= abs(value) < 1e12 else f"{value + 0.0:,.{digits}g}"


def exact(value: float) -> str:
    """With every digit that it takes to read the same float back, and none after the point of a whole number."""
    return repr(float(value) + 0.0).removesuffix(".0")


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or f'{noun}s'}"


def lines_as_html(text: str) -> str:
    """A paragraph for each line, the first in bold."""
    first, *others = map(escape, text.splitlines())
    paragraphs = (f'<p style="margin: 0.2em 0">{line}</p>' for line in (f"<strong>{first}</strong>", *others))
    return f"<div {_PLAIN}>{''.join(paragraphs)}</div>"


class Rows(list[dict[str, Any]]):
    """A table as a list of dicts with the same keys, which `pandas.DataFrame` and `csv.DictWriter` take as it is."""

    def __repr__(self) -> str:
        if not self:
            return "(no rows)"
        cells = self._cells()
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        sides = ["<" if any(isinstance(row[name], str) for row in self) else ">" for name in self[0]]
        return "\n".join("  ".join(map("{:{}{}}".format, line, sides, widths)).rstrip() for line in cells)

    def _repr_html_(self) -> str:
        def line(tag: str, cells: Sequence[str]) -> str:
            return f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>"

        head, *body = self._cells() if self else [["(no rows)"]]
        rows = "".join(line("td", cells) for cells in body)
        return f"<table {_PLAIN}><thead>{line('th', head)}</thead><tbody>{rows}</tbody></table>"

    def _cells(self) -> list[list[str]]:
        return [list(self[0]), *([cell(value) for value in row.values()] for row in self)]


def cell(value: Any) -> str:
    if isinstance(value, int | float):
        return f"{value:,}" if isinstance(value, int) else number(value)
    return "" if value is None else str(value)
