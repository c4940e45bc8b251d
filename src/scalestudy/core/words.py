"""Wording that the commands share with the report. It is apart from `numbers`, which loads pandas."""


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
