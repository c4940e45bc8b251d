"""Reads a report's page as text, without a browser."""

import lxml.html

from scalestudy.report.page import render


class Page:
    def __init__(self, html):
        self.root = lxml.html.fromstring(html)
        for element in self.root.xpath("//style | //svg"):
            element.drop_tree()

    @classmethod
    def of(cls, findings):
        """It has no plots."""
        return cls(render(findings, {}, {}))

    @classmethod
    def at(cls, path):
        return cls(path.read_text())

    @property
    def text(self):
        return _words(self.root)

    @property
    def broken_links(self):
        anchors = set(self.root.xpath("//@id"))
        return [link for link in self.root.xpath("//a/@href") if link.startswith("#") and link[1:] not in anchors]

    def part(self, anchor):
        """From a heading to the next, with each mark's note in brackets. Empty if there is no such heading."""
        texts = []
        for heading in self.root.xpath("//h2[@id=$anchor]", anchor=anchor):
            for element in heading.itersiblings():
                if element.tag == "h2":
                    break
                texts.append(_words(element))
        return " ".join(texts)

    def section(self, name):
        return self.part(f"about-{name}")

    def rows(self, table_id):
        """Each row of figures, by the names of its columns."""
        head, *rows = self.root.xpath("//table[@id=$id]//tr[not(@class='series')]", id=table_id)
        return [dict(zip(map(_words, head), map(_words, row), strict=True)) for row in rows]


def _words(element):
    element = lxml.html.fromstring(lxml.html.tostring(element, with_tail=False, encoding="unicode"))
    for mark in element.xpath(".//a[@class='mark'][@title]"):
        mark.text = f"[{mark.get('title')}]"
    for cell in element.iter("td", "th", "li", "p"):
        cell.tail = " "
    return " ".join(element.text_content().split())
