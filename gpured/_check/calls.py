from collections.abc import Iterator
from gpured._check.case import Case
def cases(quick: bool) -> Iterator[Case]:
    yield from ()
