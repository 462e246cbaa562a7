"""The things a study holds for each slide."""

from __future__ import annotations

import uuid
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from types import EllipsisType
from typing import Any

from shapely import Geometry

from napari_renal.study.classes import BUILT_IN
from napari_renal.study.findings import (
    GLOBAL_SCLEROSIS,
    LESION_FINDINGS,
    LESIONS,
    NO_LESION,
    Finding,
    Findings,
    Verdict,
    Voice,
    combined,
    from_lesion,
    lesion_finding,
    standing,
)

_IMPLIES = {kind.name: kind.implies for record in BUILT_IN for kind in record.findings}
_ABOUT_LESION = {*LESION_FINDINGS, *(n for n, by in _IMPLIES.items() if {*by} & {*LESIONS})}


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
    TIE = "tie"  # points at which a person has said how sections belong together
    SCRIBBLE = "scribble"  # a line that only teaches: the class lies here, or if excluded, not


@dataclass(frozen=True, slots=True, init=False)
class SlideObject:
    """An outline in level-0 pixels. Only imports bring points and lines.

    Giving a `lesion` is short for giving the findings from which that class follows.
    """

    geometry: Geometry
    class_name: str | None
    origin: Origin
    review: Review
    model: str | None
    confidence: float | None
    name: str | None
    excluded: bool  # a tissue piece that is left out of every figure
    role: Role
    id: str
    findings: Findings
    comment: str | None

    def __init__(
        self,
        geometry: Geometry,
        class_name: str | None,
        lesion: str | EllipsisType | None = ...,
        origin: Origin = Origin.PERSON,
        review: Review = Review.EDITED,
        model: str | None = None,
        confidence: float | None = None,
        lesion_confidence: float | None = None,
        name: str | None = None,
        excluded: bool = False,
        role: Role = Role.STRUCTURE,
        id: str | None = None,
        findings: Iterable[Finding] = (),
        comment: str | None = None,
    ) -> None:
        if lesion is not ...:
            findings = [finding for finding in findings if finding.name not in _ABOUT_LESION]
            if lesion and (lesion_confidence is not None or review is Review.UNREVIEWED):
                called = from_lesion(
                    lesion,
                    among=(lesion, GLOBAL_SCLEROSIS) if lesion in LESIONS else (),
                    voice=Voice.MODEL,
                    author=model or "",
                    confidence=lesion_confidence,
                )
                findings = combined(findings, called)
            elif lesion:
                findings = combined(findings, from_lesion(lesion))
        put = object.__setattr__  # spelt out, since a slide can hold a million of these
        put(self, "geometry", geometry)
        put(self, "class_name", class_name)
        put(self, "origin", origin)
        put(self, "review", review)
        put(self, "model", model)
        put(self, "confidence", confidence)
        put(self, "name", name)
        put(self, "excluded", excluded)
        put(self, "role", role)
        put(self, "id", id or str(uuid.uuid4()))
        put(self, "findings", tuple(findings))
        put(self, "comment", comment)

    @property
    def is_prediction(self) -> bool:
        """Whether no person has touched it, so that a new run may replace it."""
        return self.origin is Origin.MODEL and self.review is Review.UNREVIEWED

    def finding(self, name: str) -> Finding | None:
        """The statement that stands: the consensus, else the readers', else the model's."""
        return standing(self.findings, name)

    def verdict(self, name: str) -> Verdict | None:
        """None if nobody has judged the finding, or if readers disagree."""
        finding = self.finding(name)
        return finding.verdict if finding else None

    @property
    def present(self) -> list[str]:
        """The findings that stand as present."""
        names = dict.fromkeys(f.name for f in self.findings if f.verdict is Verdict.PRESENT)
        return [name for name in names if self.verdict(name) is Verdict.PRESENT]

    @property
    def lesion(self) -> str | None:
        """The IgAN study's single class, as it follows from the findings."""
        if (finding := lesion_finding(self.findings)) is None:
            return None
        return finding.name if finding.verdict is Verdict.PRESENT else NO_LESION

    @property
    def lesion_confidence(self) -> float | None:
        """The model's, until a person has judged the lesion."""
        finding = lesion_finding(self.findings)
        return finding.confidence if finding else None

    @property
    def label(self) -> str:
        """The class and what is present, without what another finding implies."""
        class_name = self.class_name or "Unclassified"
        if not self.findings:
            return class_name
        present = self.present
        implied = {other for name in present for other in _IMPLIES.get(name, ())}
        shown = [name for name in present if name not in implied] or filter(None, [self.lesion])
        return ": ".join([class_name, *shown])

    def accepted(self) -> SlideObject:
        return replace(self, review=Review.ACCEPTED) if self.review is Review.UNREVIEWED else self

    def edited(self, **changes: Any) -> SlideObject:
        return replace(self, review=Review.EDITED, **changes)

    def with_findings(self, findings: Iterable[Finding]) -> SlideObject:
        """Each takes the place of what the same author said of it before."""
        return replace(self, findings=combined(self.findings, findings))


def named(items: Sequence[SlideObject]) -> str:
    """Without findings, since a step's description shows in a blinded read too."""
    return items[0].class_name or "Unclassified" if len(items) == 1 else f"{len(items)} objects"
