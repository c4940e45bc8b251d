"""Lists of nodes as SLURM writes them, such as `g[01-16,20],login1`. A config is read where there may be no SLURM."""

import itertools
import math
import re
from collections.abc import Iterable

from scalestudy.core.grouping import by_key

MOST_HOSTS = 10_000
_LONGEST_NAME = 255
_PATTERN = re.compile(r"(?!-)(?:[A-Za-z0-9_.-]|\[\d{1,9}(?:-\d{1,9})?(?:,\d{1,9}(?:-\d{1,9})?)*\])+", re.ASCII)
_NUMBERED = re.compile(r"(.*?)(\d{0,9})")


def names_in(texts: Iterable[str]) -> list[str]:
    """Raise ValueError for what is no list of nodes, or too long a one. Its nodes are counted before any is named."""
    patterns = [_parts(word) for text in texts for word in re.findall(r"(?:\[[^\]]*\]?|[^,\s])+", text)]
    count = sum(math.prod(sum(len(numbers) for numbers, _ in part) for part in ranges) for _, ranges in patterns)
    if count > MOST_HOSTS:
        raise ValueError(f"lists {count:,} nodes, over the limit of {MOST_HOSTS:,}; split them among several studies")
    names = []
    for template, ranges in patterns:
        choices = [[f"{number:0{width}}" for numbers, width in part for number in numbers] for part in ranges]
        names += [template.format(*chosen) for chosen in itertools.product(*choices)]
    if any(len(name) > _LONGEST_NAME for name in names):
        raise ValueError(f"a node's name has {_LONGEST_NAME} characters at most")
    return names


def _parts(word: str) -> tuple[str, list[list[tuple[range, int]]]]:
    """The name with {} in place of each pair of brackets; and for each pair, its numbers with their least widths."""
    if not _PATTERN.fullmatch(word):
        raise ValueError(f'"{word[:60]}" is no name of a node, and no list such as g[01-16,20]')
    ranges = [[_numbers(span) for span in inside.split(",")] for inside in re.findall(r"\[(.*?)\]", word)]
    return re.sub(r"\[.*?\]", "{}", word), ranges


def _numbers(span: str) -> tuple[range, int]:
    first, _, last = span.partition("-")
    if int(last or first) < int(first):
        raise ValueError(f"the range {span} runs backwards; write {last}-{first}")
    return range(int(first), int(last or first) + 1), len(first)


def in_order(names: Iterable[str]) -> list[str]:
    """The names, sorted by their numbers, so that g2 comes before g10."""
    return sorted(names, key=lambda name: (re.sub(r"\d+", lambda digits: digits[0].zfill(20), name), name))


def host_list(names: Iterable[str]) -> str:
    """The short form, which `hosts` and SLURM's --exclude both take."""
    words = []
    numbered = [match for name in in_order(set(names)) if (match := _NUMBERED.fullmatch(name))]
    for (prefix, _), matches in by_key(numbered, lambda match: (match[1], bool(match[2]))).items():
        spans = _spans([match[2] for match in matches])
        words.append(f"{prefix}[{','.join(spans)}]" if len(matches) > 1 else matches[0][0])
    return ",".join(words)


def _spans(numbers: list[str]) -> list[str]:
    runs: list[list[str]] = []
    for number in numbers:
        if runs and number == f"{int(runs[-1][-1]) + 1:0{len(runs[-1][0])}}":
            runs[-1].append(number)
        else:
            runs.append([number])
    return [f"{run[0]}-{run[-1]}" if len(run) > 1 else run[0] for run in runs]
