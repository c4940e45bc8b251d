"""The page's notes. A row has only a mark, and each note is written once, at the end."""

from collections.abc import Iterable
from typing import NamedTuple

from markupsafe import Markup

from scalestudy.analysis.open_doubts import OpenDoubt
from scalestudy.core.grouping import by_key
from scalestudy.results.doubts import Doubt, DoubtKind


class Note(NamedTuple):
    number: int
    text: str


class Notes:
    """The kinds of doubt have the first numbers. Remarks get the next ones, as the page comes to them."""

    def __init__(self, doubts: Iterable[OpenDoubt]) -> None:
        self._of_kinds = {doubt.kind: number for number, doubt in enumerate(doubts, start=1)}
        self._of_remarks: dict[str, int] = {}
        self._said: set[str] = set()

    def number_of(self, kind: DoubtKind) -> int:
        return self._of_kinds[kind]

    @property
    def remarks(self) -> list[Note]:
        return [Note(number, text) for text, number in self._of_remarks.items()]

    def once(self, text: str, thereafter: str) -> str:
        """For a text that belongs in its row, and that later rows may share."""
        if text in self._said:
            return thereafter if text else ""
        self._said.add(text)
        return text

    def named(self, doubts: Iterable[Doubt]) -> Markup:
        """The kinds in words, each a link to its note."""
        link = Markup('<a href="#note-{}">{}</a>')
        kinds = dict.fromkeys(doubt.kind for doubt in doubts)
        return Markup(", ").join(link.format(self._of_kinds[kind], kind.words) for kind in kinds)

    def marks(self, doubts: Iterable[Doubt] = (), remarks: Iterable[str] = ()) -> Markup:
        """Links to the notes, which show their text on hover. A doubt that the list lacks is noted as a remark."""
        texts = list(remarks)
        notes = []
        for kind, of_kind in by_key(doubts, lambda doubt: doubt.kind).items():
            if kind in self._of_kinds:
                notes.append(Note(self._of_kinds[kind], f"In doubt, {kind.words}: {of_kind[0].text}"))
            else:
                texts += [doubt.text for doubt in of_kind]
        for text in dict.fromkeys(filter(None, texts)):
            number = self._of_remarks.setdefault(text, len(self._of_kinds) + len(self._of_remarks) + 1)
            notes.append(Note(number, text))
        link = Markup('<a class="mark" href="#note-{0}" title="{1}">{0}</a>')
        return Markup(" ").join(link.format(*note) for note in sorted(notes))
