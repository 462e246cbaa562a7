"""Open an image file and read any region of it at any scale."""

from napari_renal.slides.formats import SLIDE_SUFFIXES, open_slide
from napari_renal.slides.geometry import PixelSize, Region
from napari_renal.slides.modality import Modality
from napari_renal.slides.slide import ArraySlide, Slide

__all__ = [
    "SLIDE_SUFFIXES",
    "ArraySlide",
    "Modality",
    "PixelSize",
    "Region",
    "Slide",
    "open_slide",
]
