"""What the page does to each of its tables."""

import re

import lxml.html
from markupsafe import Markup

from scalestudy.report.numbers import ABSENT


def tidied(table: str) -> Markup:
    """Without the columns that say nothing. A heading is aligned as its column is.

    A table in which some figures span columns stays as it is.
    """
    root = lxml.html.fragment_fromstring(table)
    head, *rows = (row for row in root.iter("tr") if row.get("class") not in ("series", "note"))
    if any(len(row) != len(head) for row in rows):
        return Markup(table)
    for place in reversed(range(len(head))):
        if all(row[place].text_content().strip() in ("", ABSENT) for row in rows):
            for row in (head, *rows):
                row.remove(row[place])
        elif rows[0][place].get("class") == "text":
            head[place].set("class", "text")
    return Markup(lxml.html.tostring(root, encoding="unicode"))


def with_quiet_interval(figure: str) -> Markup:
    """The brackets after a figure are set in grey, and may go on a line of their own."""
    value, *interval = re.split(r" (?=[(\[])", figure, maxsplit=1)
    return (
        Markup('<span>{}</span> <span class="quiet">{}</span>').format(value, *interval)
        if interval
        else Markup.escape(value)
    )
