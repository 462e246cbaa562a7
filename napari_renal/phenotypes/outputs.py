"""The tables, plots and page of a step that needs no clinical table."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd

from napari_renal.cohort.findings import write_files
from napari_renal.report.page import Section, write_template

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_REASONS_SHOWN = 5


@dataclass
class Outputs:
    """`tables` and `plots` are keyed by the stem of their file, `galleries` by their caption."""

    name: str
    title: str
    summary: list[str]
    warnings: list[str]
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    plots: dict[str, Figure] = field(default_factory=dict)
    sections: list[Section] = field(default_factory=list)
    galleries: dict[str, np.ndarray] = field(default_factory=dict)
    private_warnings: list[str] = field(default_factory=list)  # name slides; never on the page
    page: Path | None = None  # once written

    def note_left_out(self, problems: dict[str, str]) -> None:
        if problems:
            self.warnings.append(f"Slides that could not be used: {len(problems)}.")
            self.private_warnings += left_out_slides(problems)

    def write(self, folder: str | Path) -> Self:
        folder = Path(folder)
        write_files(folder, self.tables, self.plots)
        self.page = write_template(
            folder / f"{self.name}.html",
            "phenotypes.html",
            title=self.title,
            subtitle="",
            sections=[Section("Summary", self.summary, self.warnings), *self.sections],
            galleries=self.galleries,
        )
        return self


def left_out_slides(problems: dict[str, str]) -> list[str]:
    """Why slides gave no tiles. The reasons can hold a path, so no page shows them."""
    reasons = [f"Left out: {reason}" for reason in problems.values()]
    more = len(reasons) - _REASONS_SHOWN
    return reasons[:_REASONS_SHOWN] + [f"{more} more slides were left out."] * (more > 0)
