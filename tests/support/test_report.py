"""Reports as text and as HTML."""

import os
import pickle
from html.parser import HTMLParser

from pyad.support.report import Code, Place, Report, Share, Table


class Page(HTMLParser):
    def __init__(self, report):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(report._repr_html_())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


def test_text_has_aligned_columns():
    rows = [
        ("12 ms", Share(0.8), Place("/src/model.py", 7), Code("u = np.sin(u)")),
        ("3 ms", Share(0.2), Place("/src/grid/__init__.py", 12), Code("")),
    ]
    tables = [Table("Lines", (">time", ">share", "place", "source"), rows), Table("Loops", (), [])]
    assert Report("`f`", tables, ["A note."]).splitlines() == [
        "`f`",
        "A note.",
        "Lines:",
        "   time  share  place                source",
        "  12 ms    80%  model.py:7           u = np.sin(u)",
        f"   3 ms    20%  grid{os.sep}__init__.py:12",
        "Loops: none",
    ]


def test_long_prose_wraps_and_loses_no_word():
    prose = "several words " * 20
    for lead in "short", "long" * 15:
        report = Report("h", [Table("t", ("a", "b"), [(lead, prose)])])
        assert max(map(len, report.splitlines())) <= 80
        assert report.split() == ["h", "t:", lead, *prose.split()]


def test_a_routine_table_is_folded():
    rows = [(k,) for k in range(30)]
    report = Report("h", [Table("Main", ("k",), rows), Table("Routine", ("k",), rows, folded=True)])
    assert report.count("29") == 1 and report.endswith("and 18 more")
    page = Page(report)
    assert ["open" in attributes for tag, attributes in page.tags if tag == "details"] == [1, 0]
    assert page.text.count("29") == 2


def test_users_text_stays_text():
    text = '"><img src=x>&amp;'
    row = (text, f"`{text}`", Code(text), Place(text, 1))
    page = Page(Report(text, [Table(text, [text] * 4, [row]), Table(text, (), [])], [text]))
    assert "img" not in dict(page.tags)
    assert page.text.count(text) == 12
    assert ("span", {"title": text}) in page.tags


def test_a_report_is_a_str_that_shows_itself():
    report = Report("first", notes=["second"])
    assert isinstance(report, str)
    assert repr(report) == pickle.loads(pickle.dumps(report)) == "first\nsecond"
