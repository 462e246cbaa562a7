"""Statistics over many patients. Each analysis takes a Cohort and returns Findings."""

from napari_renal.cohort.comparison import compare
from napari_renal.cohort.data import Cohort
from napari_renal.cohort.endpoints import add_endpoints
from napari_renal.cohort.findings import Findings
from napari_renal.cohort.loading import load_cohort
from napari_renal.cohort.prediction import prognosis
from napari_renal.cohort.progression import trajectory
from napari_renal.cohort.projection import umap
from napari_renal.cohort.raters import agreement
from napari_renal.cohort.time_to_event import survival

__all__ = [
    "Cohort",
    "Findings",
    "add_endpoints",
    "agreement",
    "compare",
    "load_cohort",
    "prognosis",
    "survival",
    "trajectory",
    "umap",
]
