"""Synthetic images with exact outlines, and a catalogue of real ones."""

from napari_renal.samples.kidney.biopsy import SyntheticKidney, TrueAreas
from napari_renal.samples.kidney.stains import STAINS, Appearance

__all__ = ["STAINS", "Appearance", "SyntheticKidney", "TrueAreas"]
