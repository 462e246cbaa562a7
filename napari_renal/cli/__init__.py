"""The napari-renal command."""
