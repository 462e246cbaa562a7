"""The Measure page."""

from napari_renal.viewer.measure.page import MeasurePage

__all__ = ["MeasurePage"]
