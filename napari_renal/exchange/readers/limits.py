"""How much an annotation file may hold. Each limit is far above a whole nephrectomy slide's."""

from napari_renal.errors import DataError

MAX_FILE_BYTES = 2**30
MAX_OBJECTS = 2_000_000
MAX_VERTICES = 50_000_000
MAX_OUTLINE_VERTICES = 1_000_000
MAX_SELF_CROSSINGS = 10_000
MAX_NESTING = 32
MAX_COORDINATE_PX = 10_000_000
MAX_CLASSES = 1_000
MAX_NAME_CHARACTERS = 1_000
MAX_MASK_PIXELS = 250_000_000
MAX_QPDATA_BYTES = 2**28


class LimitError(DataError):
    """A file holds more than a stated limit. The reader's caller adds the file's name."""


def check(count: float, limit: int, what: str) -> None:
    if count > limit:
        raise LimitError(f"it has more than the limit of {limit:,} {what}")
