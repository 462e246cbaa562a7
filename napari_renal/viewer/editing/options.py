"""The choices of a window, which hold from slide to slide."""

from dataclasses import dataclass
from enum import StrEnum
from typing import ClassVar

from psygnal import SignalGroupDescriptor

from napari_renal.models import Model
from napari_renal.study import Vocabulary
from napari_renal.study.blinding import telling_classes
from napari_renal.study.classes import GLOMERULUS
from napari_renal.study.queue import Order

BRUSH_RANGE_PX = (4, 200)


class Tool(StrEnum):
    MOVE = "Move"
    BRUSH = "Brush"
    ERASER = "Erase"
    POLYGON = "Polygon"
    FILL = "Fill"
    SPLIT = "Split"
    OUTLINE = "Outline"
    SCRIBBLE = "Scribble"
    REGION = "Region"
    RULER = "Ruler"


@dataclass
class Options:
    events: ClassVar[SignalGroupDescriptor] = SignalGroupDescriptor()

    tool: Tool = Tool.MOVE
    class_name: str = GLOMERULUS  # the class being drawn, queued and swept
    order: Order = Order.UNCERTAINTY
    reader: str = ""  # the study's; `Desk.set_reader` changes it
    blind: bool = False  # a blinded read: show no call or figure of a model or another reader
    brush_px: int = 24  # a diameter on the screen, so the brush follows the zoom
    protect: bool = True
    filled: bool = False
    numbered: bool = True
    hidden: frozenset[str | None] = frozenset()
    extra_models: tuple[Model, ...] = ()  # loaded from a folder or a repository
    z: int | None = None  # the plane of a stack that models look at
    sam_offered: bool = False

    @property
    def blind_reader(self) -> str | None:
        return self.reader if self.blind else None

    def masked(self, vocabulary: Vocabulary) -> set[str | None]:
        """The classes that a blinded read leaves out."""
        return telling_classes(vocabulary) if self.blind else set()
