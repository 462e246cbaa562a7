"""Segment, correct and measure kidney whole-slide images."""

__version__ = "0.1.0"
