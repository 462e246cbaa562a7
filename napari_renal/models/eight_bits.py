"""Writing a graph in 8 bits. All of it happens in memory, so no path can get in the way."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from napari_renal.models.graph_writing import PIXELS, GraphWriter
from napari_renal.models.runtime import onnx_session

Grid = tuple[np.float32, np.uint8]  # the value of one step, and the byte that stands for zero

WEIGHT_STEPS = 64  # on each side of zero: with 7 bits, sums cannot overflow on CPUs without VNNI
_OUTPUT_MULTIPLE = 16  # of channels, which the fast kernels take
_MOST_EXPONENT = 80  # either way; within that, exponentials and their sum fit a float
_CONTRIBUTED = "com.microsoft"


def calibrated_grids(written: GraphWriter, tiles: Iterable[np.ndarray]) -> list[Grid]:
    """For each layer of a graph in 32 bits, the grid that spans its values on the tiles."""
    session = onnx_session(written.graph(dict.fromkeys(written.layers)).SerializeToString())
    ranges = np.array(
        [
            [(values.min(), values.max()) for values in session.run(None, {PIXELS: tile[None]})]
            for tile in tiles
        ]
    )
    lows, highs = ranges[..., 0].min(0, initial=0), ranges[..., 1].max(0, initial=0)
    steps = np.maximum((highs - lows) / 255, 1e-9)
    return list(zip(steps.astype(np.float32), np.rint(-lows / steps).astype(np.uint8), strict=True))


class EightBitWriter(GraphWriter):
    """Takes the layers in the order of `grids`. A grid that begins at zero does a ReLU's work."""

    def __init__(self, grids: Sequence[Grid]) -> None:
        super().__init__()
        self._coming = iter(grids)
        self._grids: dict[str, Grid] = {}

    def stem(self, kernel: np.ndarray, bias: np.ndarray) -> str:
        """On 2 x 2 pixels folded into channels, since three are too few for the fast kernels."""
        pairs = self.reshape(PIXELS, 0, 0, -1, 6)
        rows = (self._slice(pairs, axis=1, start=start, step=2) for start in (0, 1))
        folded = self.node("Transpose", self.node("Concat", *rows, axis=3), perm=(0, 3, 1, 2))
        self._grids[folded] = np.float32(1 / 64), np.uint8(128)
        blocks = np.pad(kernel, [(0, 0), (0, 0), (1, 0), (1, 0)]).reshape(-1, 3, 4, 2, 4, 2)
        kernel = blocks.transpose(0, 3, 5, 1, 2, 4).reshape(-1, 12, 4, 4)
        return self._conv(folded, kernel, bias, pads=(2, 2, 1, 1))

    def conv(
        self, image: str, kernel: np.ndarray, bias: np.ndarray, stride: int = 1, *, relu: bool
    ) -> str:
        return self._conv(
            image, kernel, bias, pads=[kernel.shape[-1] // 2] * 4, strides=[stride] * 2
        )

    def add(self, first: str, second: str, *, relu: bool) -> str:
        grid, inputs = next(self._coming), (*self._input(first), *self._input(second))
        return self._on(grid, self.node("QLinearAdd", *inputs, *grid, domain=_CONTRIBUTED))

    def stack(self, first: str, second: str) -> str:
        grid, inputs = next(self._coming), (*self._input(first), *self._input(second))
        return self._on(
            grid, self.node("QLinearConcat", *grid, *inputs, axis=1, domain=_CONTRIBUTED)
        )

    def halve(self, image: str) -> str:
        return self._on(self._grids[image], super().halve(image))

    def double(self, image: str) -> str:
        """By copying pixels and rows whole, since Resize goes byte by byte."""
        pixels = self.node("Transpose", image, perm=(0, 2, 3, 1))
        channels = self.node("Shape", pixels, start=3)
        rows = self.reshape(self.node("Concat", pixels, pixels, axis=3), 0, 0, -1, rest=channels)
        row_shape = self.node("Shape", rows, start=2)
        both = self.reshape(self.node("Concat", rows, rows, axis=2), 0, -1, rest=row_shape)
        return self._on(self._grids[image], self.node("Transpose", both, perm=(0, 3, 1, 2)))

    def spread(self, image: str, classes: int, block_px: int) -> str:
        """One axis at a time, which is several times quicker than DepthToSpace."""
        cells = self.reshape(
            self.node("Transpose", image, perm=(0, 2, 3, 1)), 0, 0, 0, -1, block_px
        )
        rows = self.reshape(self.node("Transpose", cells, perm=(0, 1, 3, 2, 4)), 0, 0, classes, -1)
        planes = self.node("Transpose", rows, perm=(0, 2, 1, 3))
        size = self.node("Shape", PIXELS, start=1, end=3)
        return self._on(self._grids[image], self.reshape(planes, 0, 0, rest=size))

    def exponents(self, logits: str, channels: int) -> str:
        step, _ = self._grids[logits]
        centred = self.node("DequantizeLinear", logits, step, np.uint8(128))
        return centred if 128 * step < _MOST_EXPONENT else super().exponents(centred, channels)

    def _conv(self, image: str, kernel: np.ndarray, bias: np.ndarray, **settings: Any) -> str:
        grid, channels, image_step = next(self._coming), len(kernel), self._grids[image][0]
        extra = -channels % _OUTPUT_MULTIPLE
        kernel, bias = (
            np.pad(kernel, [(0, extra), (0, 0), (0, 0), (0, 0)]),
            np.pad(bias, (0, extra)),
        )
        # The floor keeps the bias of a filter that has all but died within 32 bits.
        floors = np.maximum(np.abs(bias) / image_step / 2**30, 1e-12)
        steps = np.maximum(np.abs(kernel).max((1, 2, 3)) / WEIGHT_STEPS, floors).astype(np.float32)
        weights = rounded(kernel / steps[:, None, None, None]), steps, np.zeros(len(steps), np.int8)
        offsets = np.rint(bias / steps / image_step).astype(np.int32)
        result = self.node("QLinearConv", *self._input(image), *weights, *grid, offsets, **settings)
        return self._on(grid, self._slice(result, axis=1, end=channels) if extra else result)

    def _slice(
        self, name: str, *, axis: int, start: int = 0, end: int = 2**31 - 1, step: int = 1
    ) -> str:
        return self.node("Slice", name, *np.array([[start], [end], [axis], [step]], np.int64))

    def _input(self, name: str) -> tuple[str, np.float32, np.uint8]:
        return name, *self._grids[name]

    def _on(self, grid: Grid, name: str) -> str:
        self._grids[name] = grid
        return name


def rounded(kernel: np.ndarray) -> np.ndarray:
    """To whole steps, so that the errors of each input channel and of each filter cancel.

    Neighbouring pixels are alike, so errors that add up shift whole regions (Guo 2022, SQuant).
    """
    exact = kernel.reshape(*kernel.shape[:2], -1)
    sums = _rounded_to_sum(exact.sum(2), exact.sum((1, 2)).round())
    return _rounded_to_sum(exact, sums).reshape(kernel.shape).astype(np.int8)


def _rounded_to_sum(values: np.ndarray, sums: np.ndarray) -> np.ndarray:
    """Along the last axis, the largest remainders go up and the others down."""
    low = np.floor(values)
    rank = (low - values).argsort(kind="stable").argsort()
    return low + (rank < (sums - low.sum(-1))[..., None])
