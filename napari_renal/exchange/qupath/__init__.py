"""Exporting a study as a QuPath project."""

from napari_renal.exchange.qupath.project import PATH_WARNING, export_qupath, next_steps

__all__ = ["PATH_WARNING", "export_qupath", "next_steps"]
