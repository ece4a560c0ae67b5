"""Reports: titled tables, as text for a terminal and as HTML for a notebook.

    rows = [("1.2 ms", Share(0.8), Place("model.py", 12), Code("u = np.sin(u)"))]
    Report("`f` took 1.5 ms", [Table("Lines", (">time", "share", "place", "source"), rows)])

Any other cell is prose, in which backticks mark code. No cell is ever read as HTML.
"""

import html
import linecache
import os
import re
import sys
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

WIDTH = 80
_INDENT, _GAP = "  ", "  "
_NARROWEST_LAST_COLUMN = 30

# Colours are inherited or translucent, so they suit a light theme and a dark one alike.
# Jupyter's own rules for tables are more specific than these, hence the `!important`.
_STYLE = """<style>
.pyad-report {line-height: 1.4}
.pyad-report p {margin: .2em 0}
.pyad-report summary {cursor: pointer; font-weight: 600; margin-top: .4em; display: list-item}
.pyad-report small {font-weight: 400; opacity: .7}
.pyad-report table {border-collapse: collapse; margin: .2em 0 .2em 1em; table-layout: auto}
.pyad-report table tr, .pyad-report table code {background: none !important; color: inherit}
.pyad-report code {padding: 0 !important}
.pyad-report table th, .pyad-report table td {padding: .15em .7em;
  text-align: left !important; vertical-align: top !important;
  white-space: pre-wrap; border-bottom: 1px solid rgba(128, 128, 128, .25)}
.pyad-report table .number {text-align: right !important; white-space: nowrap}
.pyad-report .share {display: block; min-width: 5em;
  background: linear-gradient(to right, rgba(230, 120, 40, .45) var(--share), transparent 0)}
</style>"""


class Code(str):
    """A cell of source text, which is shown as it is."""


class Share(float):
    """A cell with a fraction of the whole: a percentage, over a bar in a notebook."""

    def __str__(self) -> str:
        return f"{self:.0%}"


class Place(NamedTuple):
    """A cell with a source line. It shows the file's name, and in a notebook its path on hover."""

    file: str
    line: int

    @property
    def source(self) -> Code:
        """The line's text, or nothing if it can't be had."""
        return Code(linecache.getline(self.file, self.line).strip())

    def __str__(self) -> str:
        return f"{short_path(self.file)}:{self.line}" if self.file else ""


def short_path(file: str) -> str:
    """The name of a file, with its folder's if that is what tells it from others, or of a cell."""
    shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    if cell := getattr(getattr(shell, "compile", None), "format_code_name", lambda _: None)(file):
        return str(cell[1])
    folder, name = os.path.split(file)
    if file.startswith("<"):
        return file
    return os.path.join(os.path.basename(folder), name) if name == "__init__.py" else name


def with_short_paths(text: str) -> str:
    """`text`, with each `path:line` in it as a `Place` shows it."""
    return re.sub(r"(?<![^\s(])(/[^\s:]+):(?=\d)", lambda found: f"{short_path(found[1])}:", text)


@dataclass(frozen=True)
class Table:
    """A section of a report.

    Attributes
    ----------
    columns
        The headings. One that starts with ">" is of numbers, which are aligned to the right.
        The last column is the one that wraps, so prose goes there.
    folded
        Whether it is routine: closed at first in a notebook, and cut shorter as text.
    """

    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[object]]
    folded: bool = False

    def text_lines(self) -> Iterator[str]:
        if not self.rows:
            yield f"{self.title}: none"
            return
        yield f"{self.title}:"
        shown = self.rows[: 12 if self.folded else 40]
        grid = [[str(cell) for cell in row] for row in shown]
        has_paragraphs = any("\n" in row[-1] for row in grid)
        if len(self.columns) > 2 and not has_paragraphs:
            grid.insert(0, [column.removeprefix(">") for column in self.columns])
        widths = [max(map(len, column)) for column in zip(*grid, strict=True)]
        for *cells, last in grid:
            padded = (
                cell.rjust(width) if column.startswith(">") else cell.ljust(width)
                for cell, width, column in zip(cells, widths, self.columns, strict=False)
            )
            lead = _INDENT + "".join(cell + _GAP for cell in padded)
            if self.columns[-1].startswith(">"):
                last = last.rjust(widths[-1])
            yield from _row_lines(lead, last)
        if hidden := len(self.rows) - len(shown):
            yield f"{_INDENT}and {hidden} more"

    def html(self) -> str:
        if not self.rows:
            return f"<p><small>{_prose(self.title)}: none</small></p>"
        shown = self.rows[:500]
        headings = self._html_row("th", [column.removeprefix(">") for column in self.columns])
        body = "".join(self._html_row("td", row) for row in shown)
        count = f"{len(shown)} of " * (len(shown) < len(self.rows)) + str(len(self.rows))
        return (
            f"<details{'' if self.folded else ' open'}>"
            f"<summary>{_prose(self.title)} <small>({count})</small></summary>"
            f"<table><thead>{headings}</thead><tbody>{body}</tbody></table></details>"
        )

    def _html_row(self, tag: str, row: Sequence[object]) -> str:
        classes = (' class="number"' * column.startswith(">") for column in self.columns)
        pairs = zip(classes, row, strict=True)
        return f"<tr>{''.join(f'<{tag}{kind}>{_html_cell(c)}</{tag}>' for kind, c in pairs)}</tr>"


class Report(str):
    """A heading, notes and tables. It is their text, and a notebook displays it as HTML."""

    _html: str

    def __new__(cls, heading: str, tables: Iterable[Table] = (), notes: Iterable[str] = ()) -> Self:
        tables, notes = list(tables), list(notes)
        lines = [line for text in (heading, *notes) for line in _wrapped(text, "", _INDENT)]
        lines += [line for table in tables for line in table.text_lines()]
        report = super().__new__(cls, "\n".join(lines))
        parts = [f"<p><b>{_prose(heading)}</b></p>", *(f"<p>{_prose(n)}</p>" for n in notes)]
        parts += [table.html() for table in tables]
        # The last two classes stop a notebook from typesetting what is between dollar signs.
        classes = "pyad-report tex2jax_ignore mathjax_ignore"
        report._html = f'<div class="{classes}">{_STYLE}{"".join(parts)}</div>'
        return report

    def __repr__(self) -> str:
        return str(self)

    def __reduce__(self) -> tuple[type[str], tuple[str]]:
        return str, (str(self),)

    def _repr_html_(self) -> str:
        return self._html


def _row_lines(lead: str, last: str) -> list[str]:
    """A row whose last cell wraps in its column, or goes below if that is too narrow for it."""
    if "\n" not in last and (len(lead + last) <= WIDTH or not last):
        return [(lead + last).rstrip()]
    if "\n" not in last and WIDTH - len(lead) >= _NARROWEST_LAST_COLUMN:
        return _wrapped(last, lead, " " * len(lead))
    return [lead.rstrip(), *_wrapped(last, _INDENT * 3, _INDENT * 3)]


def _wrapped(text: str, first: str, rest: str) -> list[str]:
    wrapper = textwrap.TextWrapper(WIDTH, first, rest)
    wrapper.break_long_words = wrapper.break_on_hyphens = False
    lines = []
    for paragraph in text.splitlines():
        lines += wrapper.wrap(paragraph)
        wrapper.initial_indent = rest
    return lines


def _html_cell(cell: object) -> str:
    if isinstance(cell, Code):
        return f"<code>{html.escape(cell)}</code>"
    if isinstance(cell, Place):
        return f'<span title="{html.escape(cell.file)}">{html.escape(str(cell))}</span>'
    if isinstance(cell, Share):
        return f'<span class="share" style="--share: {cell}">{cell}</span>'
    return _prose(str(cell))


def _prose(text: str) -> str:
    return re.sub(r"`([^`\n]+)`", r"<code>\1</code>", html.escape(text))
