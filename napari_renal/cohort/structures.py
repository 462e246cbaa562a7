"""Choosing and scaling the features that place structures, or images, on a map."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats

from napari_renal.cohort.data import Cohort, Source
from napari_renal.cohort.identity import some
from napari_renal.exchange.spreadsheets import name_key
from napari_renal.study.classes import GLOMERULUS, TUBULE

_SHAPES = ("circularity", "eccentricity", "elongation", "solidity")
FLASH_FEATURES = {
    GLOMERULUS: (
        *("area_um2", "diameter_um", "distance_um", *_SHAPES, "tuft_area_um2"),
        *(f"tuft_{shape}" for shape in _SHAPES),
        *("bowman_area_um2", "tuft_fraction"),
    ),
    TUBULE: ("area_um2", "diameter_um", "distance_um"),
}
_BOOKKEEPING = re.compile(
    r"(^|[\s_.])(id|index|label|cluster|x|y|z|centroid|slide|confidence)($|[\s_.])", re.IGNORECASE
)
MIN_STRUCTURES = 50


@dataclass(frozen=True)
class Structures:
    """The structures of one kind that have every feature."""

    name: str
    labels: pd.DataFrame  # patient, and slide and id where the table has them
    values: pd.DataFrame


def structure_sets(
    cohort: Cohort, features: Sequence[str], warnings: list[str]
) -> Iterator[Structures]:
    """A set for each class, or each table without classes. Problems are added to `warnings`."""
    wanted = cohort.feature_names(features) if features else []
    kinds = defaultdict(list)
    sole_class = len({source.class_name for source in cohort.measurements}) == 1
    for source in cohort.measurements:
        columns = _named(source, wanted) if wanted else _usual(source, cohort.subject, sole_class)
        if columns:
            kinds[source.class_name or source.table.name.rsplit(".", 1)[0]].append(
                (source, columns)
            )
    for name, parts in kinds.items():
        values = pd.concat(
            [pd.DataFrame({c: s.table.numbers(c) for c in columns}) for s, columns in parts],
            ignore_index=True,
        )
        labels = pd.concat(
            [s.table.records([], ["slide", "id"]).assign(patient=s.patient) for s, _ in parts],
            ignore_index=True,
        )
        values = informative(values, name, warnings)
        complete = values.notna().all(axis=1)
        if not complete.all():
            gaps = some(values.isna().sum().loc[lambda n: n > 0].nlargest(20).index, 3)
            warnings.append(
                f"{name}: left out {(~complete).sum()} of {len(values)} that lack {gaps}."
            )
        values = informative(values[complete], name, warnings)
        if len(values) < MIN_STRUCTURES or values.shape[1] < 2:
            warnings.append(
                f"{name}: too few structures or features for a trajectory. There are {len(values)} "
                f"with {values.shape[1]} features, and it needs {MIN_STRUCTURES} with 2."
            )
            continue
        yield Structures(name, labels.loc[complete, ["patient", "slide", "id"]], values)


def informative(values: pd.DataFrame, name: str, warnings: list[str]) -> pd.DataFrame:
    useless = (values.isna().mean() > 0.5) | (values.nunique() < 2)
    if useless.any():
        warnings.append(
            f"{name}: not used, as mostly empty or constant: {some(values.columns[useless])}."
        )
    return values.loc[:, ~useless]


def standardised(values: pd.DataFrame) -> np.ndarray:
    """Z-scores, so that areas do not outweigh ratios, with long tails drawn in by a logarithm."""
    x = values.to_numpy(float, copy=True)
    skewed = (x > 0).all(axis=0) & (stats.skew(x) > 1)
    x[:, skewed] = np.log(x[:, skewed])
    return stats.zscore(x).clip(-4, 4)


def _named(source: Source, features: Sequence[str]) -> list[str]:
    own = (name.rpartition(":") for name in features)
    return [
        source.table.column(column)
        for class_name, _, column in own
        if name_key(class_name) in ("", name_key(source.class_name or ""))
        and source.table.has(column)
        and source.table.numbers(column).notna().any()
    ]


def _usual(source: Source, subject: str, sole_class: bool) -> list[str]:
    """FLASH's features in our own export; elsewhere, the measurements that vary in a patient."""
    if source.table.has("in_summary"):
        other = ("area_um2", "perimeter_um", "diameter_um", *_SHAPES) if sole_class else ()
        return list(filter(source.table.has, FLASH_FEATURES.get(source.class_name or "", other)))
    return [
        name
        for name in source.numeric_columns()
        if name_key(name) != name_key(subject)
        and not _BOOKKEEPING.search(name)
        and source.table.numbers(name).groupby(source.patient).nunique().max() > 1
    ]
