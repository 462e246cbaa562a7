"""Click to outline: clicks or a box become a polygon, by SAM 2.1 or by the active model."""

from napari_renal.segment.assist.outliner import Outliner, Prompt
from napari_renal.segment.assist.probabilities import ModelOutliner
from napari_renal.segment.assist.sam import (
    SAM_DOWNLOAD_QUESTION,
    SamOutliner,
    SamStatus,
    download_sam,
    sam_status,
)

__all__ = [
    "SAM_DOWNLOAD_QUESTION",
    "ModelOutliner",
    "Outliner",
    "Prompt",
    "SamOutliner",
    "SamStatus",
    "download_sam",
    "sam_status",
]
