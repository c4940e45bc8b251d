"""What a command says beside its result. It goes to the standard error, so that a printed table can be piped."""

import sys
from collections.abc import Iterable


def tell(remarks: Iterable[str]) -> None:
    for remark in dict.fromkeys(remarks):
        print(f"scalestudy: {remark}", file=sys.stderr)
