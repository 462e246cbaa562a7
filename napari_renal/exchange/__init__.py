"""Objects in and out: GeoJSON, QuPath projects, ImageScope, ASAP, label masks and tables."""
