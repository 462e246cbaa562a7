"""Segment, correct and measure kidney whole-slide images."""

import os

__version__ = "0.1.0"

# Nothing leaves the machine unasked. Both libraries report usage unless told before they load.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
