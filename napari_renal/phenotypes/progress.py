"""How long steps tell of their progress. A callback that raises stops the step."""

from collections.abc import Callable
from typing import NamedTuple


class Progress(NamedTuple):
    description: str
    done: int
    total: int


Report = Callable[[Progress], object]


def quiet(_: Progress) -> None:
    """The default: tell nobody."""
