"""What a table of speeds says of the work that was timed, beside the model's name."""

import re
from typing import NamedTuple

from scalestudy.results.published.grid import Line
from scalestudy.results.published.headers import IMAGE_SIZE, PARAMETERS, PRECISION
from scalestudy.results.published.multiples import MULTIPLES
from scalestudy.results.published.sheet import Sheet

_PRECISION = re.compile(r"(?<![a-z0-9])(?:(?:fp|bf|tf|b?float)(?:8|16|32)|amp)(?![a-z0-9])", re.IGNORECASE)
_FEWEST_PARAMETERS = 1000  # A smaller number is in millions or billions, and does not say which.


class StatedWork(NamedTuple):
    precision: str
    image_size: str
    parameters: int | None


def stated_work(sheet: Sheet, line: Line, labels: dict[str, str]) -> StatedWork:
    """Without a column of its own, the precision may stand in a label, as in `ResNet-50 FP16`, or in the title."""

    def cell(meaning: str) -> str:
        return next((line.cells[column] for column in sheet.columns(meaning)), "")

    in_words = _PRECISION.search(" ".join([*labels.values(), sheet.title]))
    parameters = None
    for column in sheet.columns(PRECISION, IMAGE_SIZE, PARAMETERS):
        sheet.uses.setdefault(column, f"the {sheet.meanings[column].replace('_', ' ')}")
    for column in sheet.columns(PARAMETERS):
        parameters = _parameters(line.cells[column], sheet.header[column])
    return StatedWork(cell(PRECISION) or (in_words[0] if in_words else ""), cell(IMAGE_SIZE), parameters)


def _parameters(text: str, header: str) -> int | None:
    """The count in `61,100,840`, `7e10` or `70B`; or in `61.1` under `params (M)`."""
    text = text.lower().replace(" ", "")
    in_header = re.search(r"(?<![a-z])([kmb])(?:illions?)?$", header.lower().rstrip(" )]"))
    if re.fullmatch(r"\d{1,3}(?:[,.']\d{3})+", text) and not in_header:
        text = re.sub(r"\D", "", text)
    match = re.fullmatch(r"(\d+(?:[.,]\d+)?(?:e\+?\d{1,2})?)([kmb])?(?:illion)?", text)
    if match is None:
        return None
    multiple = match[2] or (in_header[1] if in_header else "")
    count = float(match[1].replace(",", ".")) * MULTIPLES.get(multiple, 1)
    return round(count) if count >= _FEWEST_PARAMETERS else None
