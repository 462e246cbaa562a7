"""The things a study holds for each slide."""

from __future__ import annotations

import uuid
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any

from shapely import Geometry


class Origin(StrEnum):
    MODEL = "model"
    PERSON = "person"
    IMPORT = "import"


class Review(StrEnum):
    UNREVIEWED = "unreviewed"
    ACCEPTED = "accepted"
    EDITED = "edited"


class Role(StrEnum):
    STRUCTURE = "structure"
    REVIEWED_REGION = "reviewed region"  # in here, a person vouches for every object of the class


@dataclass(frozen=True, slots=True)
class SlideObject:
    """An outline in level-0 pixels. Only imports bring points and lines."""

    geometry: Geometry
    class_name: str | None
    lesion: str | None = None
    origin: Origin = Origin.PERSON
    review: Review = Review.EDITED
    model: str | None = None
    confidence: float | None = None
    lesion_confidence: float | None = None
    name: str | None = None
    excluded: bool = False  # a tissue piece that is left out of every figure
    role: Role = Role.STRUCTURE
    id: str = field(default_factory=lambda: str(uuid.uuid4()))

    @property
    def is_prediction(self) -> bool:
        """Whether no person has touched it, so that a new run may replace it."""
        return self.origin is Origin.MODEL and self.review is Review.UNREVIEWED

    @property
    def label(self) -> str:
        return ": ".join(filter(None, (self.class_name or "Unclassified", self.lesion)))

    def accepted(self) -> SlideObject:
        return replace(self, review=Review.ACCEPTED) if self.review is Review.UNREVIEWED else self

    def edited(self, **changes: Any) -> SlideObject:
        return replace(self, review=Review.EDITED, **changes)
