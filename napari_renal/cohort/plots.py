"""The look that all cohort plots share. They are drawn without pyplot, so in any thread."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

# Okabe and Ito's colours first, which colour-blind readers can tell apart.
COLORS = (
    *("#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9"),
    *("#000000", "#B8A800", "#882255", "#44AA99", "#999933", "#332288"),
)
GREY = "#8A94A0"
MAX_PANELS = 24
PAGE_WIDTH_IN = 9.0


def panels(count: int, *, columns: int = 3, height_in: float = 2.7) -> tuple[Figure, list[Axes]]:
    """A grid of up to MAX_PANELS axes."""
    count = min(count, MAX_PANELS)
    across = min(count, columns)
    down = math.ceil(count / across)
    width_in = max(PAGE_WIDTH_IN * across / columns, 4.5)
    figure = Figure(figsize=(width_in, height_in * down), layout="constrained")
    axes = [figure.add_subplot(down, across, index + 1) for index in range(count)]
    for each in axes:
        each.spines[["top", "right"]].set_visible(False)
        each.tick_params(labelsize=8)
    return figure, axes


def plain(text: object, width: int = 40) -> str:
    """A user's text, wrapped, and never read as a formula."""
    return textwrap.fill(str(text), width).replace("$", r"\$")


def name_axes(axes: Axes, x: object = "", y: object = "", title: object = "") -> None:
    axes.set_xlabel(plain(x, 48), fontsize=9)
    axes.set_ylabel(plain(y, 34), fontsize=9)
    axes.set_title(plain(title, 38), fontsize=9)


def legend(axes: Axes, names: Sequence[object], **options: object) -> None:
    """Names for the first of COLORS."""
    marks = [Line2D([], [], color=color, lw=3) for color in COLORS[: len(names)]]
    axes.legend(
        marks, [plain(n) for n in names], fontsize=8, frameon=False, handlelength=1, **options
    )


def group_colors(groups: pd.Series) -> np.ndarray:
    return np.array([*COLORS, GREY])[groups.cat.codes]


def box_plot(axes: Axes, values: pd.Series, groups: pd.Series) -> None:
    """Median and quartiles, over one dot for each patient."""
    levels = groups.cat.categories
    samples = [values[groups == level].dropna().to_numpy() for level in levels]
    jitter = np.random.default_rng(0)
    for place, sample in enumerate(samples):
        size, alpha = (16, 0.8) if len(sample) < 40 else (6, 0.4)
        x = place + jitter.uniform(-0.2, 0.2, len(sample))
        axes.scatter(x, sample, s=size, color=COLORS[place], alpha=alpha, linewidths=0)
    places = range(len(levels))
    line = {"color": "black", "lw": 1.6}
    axes.boxplot(samples, positions=places, widths=0.6, showfliers=False, medianprops=line)
    names = [f"{plain(level, 14)}\nn = {len(s)}" for level, s in zip(levels, samples, strict=True)]
    axes.set_xticks(places, names, rotation=90 if len(levels) > 4 else 0)


def scatter_with_line(axes: Axes, x: pd.Series, y: pd.Series, color: str = COLORS[0]) -> None:
    axes.scatter(x, y, s=9, color=color, alpha=0.55, linewidths=0)
    if x.nunique() > 1:
        ends = np.array([x.min(), x.max()])
        axes.plot(ends, np.polyval(np.polyfit(x, y, 1), ends), color=color)
