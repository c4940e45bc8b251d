"""Thousands, millions and billions: after a number, as in `22.59M`, or in a unit, as in `k tokens/s`."""

import re
import unicodedata

MULTIPLES = {"k": 1e3, "thousand": 1e3, "m": 1e6, "million": 1e6, "b": 1e9, "g": 1e9, "billion": 1e9, "trillion": 1e12}
_AFTER_NUMBER = re.compile(r"(?<=\d) ?([kKMGB])$")
# Only at the start or the end of a unit is a lone letter a multiple. In `YOLO-M img/s` it belongs to the name.
_IN_UNIT = re.compile(
    r"(?:(?:^|[(\[,]|\b(?:in|total|throughput|speed) )\s*(?P<letter>[kmb])(?=[ )\]]|$))|_(?P<last>[kmb])$|"
    r"(?:\bin )?(?P<word>thousand|[mb]illion|trillion)s?(?: of\b)?|"
    r"(?<![\w.-])(?:x ?)?(?:(?:10\^|1e|10(?=[³⁴⁵⁶⁹]))(?P<power>[\d³⁴⁵⁶⁹]\d?)|"
    r"1(?P<zeros>(?:,?000)+)s?(?=[)\]]| [a-z]+ ?/))",
    re.IGNORECASE,
)


def number_and_multiple(text: str) -> tuple[str, float]:
    """`22.59M` is 22.59 times a million."""
    match = _AFTER_NUMBER.search(text)
    return (text[: match.start()], MULTIPLES[match[1].lower()]) if match else (text, 1.0)


def unit_and_multiple(text: str) -> tuple[str, float]:
    """A rate's words without their multiple, and the number by which its figures are to be multiplied."""
    match = _IN_UNIT.search(text)
    if match is None:
        return text, 1.0
    if word := match["letter"] or match["last"] or match["word"]:
        multiple = MULTIPLES[word.lower()]
    elif match["power"]:
        multiple = 10.0 ** int(unicodedata.normalize("NFKC", match["power"]))
    else:
        multiple = 10.0 ** match["zeros"].count("0")
    start, end = match.span("letter") if match["letter"] else match.span()
    return f"{text[:start]} {text[end:]}", multiple
