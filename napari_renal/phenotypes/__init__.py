"""Tissue phenotypes: self-supervised clusters of tiles, after HPL."""

import lazy_loader

# Lazily, so that the viewer pays for neither torch nor the statistics.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
