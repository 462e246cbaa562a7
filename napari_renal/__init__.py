"""Segment, correct and measure kidney whole-slide images."""

import os

import lazy_loader

__version__ = "0.1.0"

# Nothing leaves the machine unasked. Both libraries report usage unless told before they load.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

# The public names are listed in __init__.pyi, and each is imported on first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
