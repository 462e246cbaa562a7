"""Lazy multiscale arrays for a viewer."""

from __future__ import annotations

import threading
import uuid
from collections.abc import Callable, Collection, Hashable, Sequence
from typing import Any

import numpy as np
from cachetools import LRUCache, cached

from napari_renal.errors import UnreadableRegionError
from napari_renal.slides.levels import Level

_CHUNK_PX = 512
_CACHE_BYTES = 160 * 2**20
_OVERVIEW_PX = 2048
_LARGEST_STEP = 4.5
_UNREADABLE_GREY = 128
_CHUNKS: LRUCache[Any, np.ndarray] = LRUCache(_CACHE_BYTES, lambda pixels: pixels.nbytes)
_LOCK = threading.Lock()


def display_levels(stored: Sequence[Level]) -> list[Level]:
    """The stored levels, with halvings wherever a viewer would have to load too much."""
    levels = [stored[0]]
    for level in stored[1:]:
        while level.downsample / levels[-1].downsample > _LARGEST_STEP:
            levels.append(levels[-1].halved())
        levels.append(level)
    while max(levels[-1].width, levels[-1].height) > _OVERVIEW_PX:
        levels.append(levels[-1].halved())
    return levels


def colour_array(level: Level, read: Callable[[range, range], np.ndarray]) -> Any:
    """(H, W, 3). A corrupt part shows as grey, so that the rest can be seen."""

    def chunk(rows: range, columns: range, colours: range) -> np.ndarray:
        try:
            return read(rows, columns)[..., colours.start : colours.stop]
        except UnreadableRegionError:
            return np.full((len(rows), len(columns), len(colours)), _UNREADABLE_GREY, np.uint8)

    shape = level.height, level.width, 3
    return _lazy(chunk, shape, (_CHUNK_PX, _CHUNK_PX, 3), np.dtype(np.uint8))


def channel_array(
    level: Level,
    planes: tuple[int, int],
    dtype: np.dtype,
    read: Callable[[int, int, range, range], np.ndarray],
) -> Any:
    """(C, Z, H, W). A corrupt part shows as black."""

    def chunk(channels: range, depths: range, rows: range, columns: range) -> np.ndarray:
        try:
            return read(channels[0], depths[0], rows, columns).astype(dtype)[None, None]
        except UnreadableRegionError:
            return np.zeros((1, 1, len(rows), len(columns)), dtype)

    shape = *planes, level.height, level.width
    return _lazy(chunk, shape, (1, 1, _CHUNK_PX, _CHUNK_PX), dtype)


@cached(_CHUNKS, key=lambda key, *_: key, lock=_LOCK)
def _read(key: Hashable, chunk: Callable[..., np.ndarray], ranges: list[range]) -> np.ndarray:
    """One budget for all slides."""
    return np.ascontiguousarray(chunk(*ranges))


def forget_arrays(names: Collection[str]) -> None:
    """Let go of the chunks of the arrays that have those names."""
    with _LOCK:
        for key in [key for key in _CHUNKS if key[0] in names]:
            del _CHUNKS[key]


def _lazy(
    chunk: Callable[..., np.ndarray],
    shape: tuple[int, ...],
    chunk_shape: tuple[int, ...],
    dtype: np.dtype,
) -> Any:
    import dask.array as da

    name = f"slide-{uuid.uuid4().hex}"

    def load(block_id: tuple[int, ...]) -> np.ndarray:
        spans = zip(block_id, chunk_shape, shape, strict=True)
        ranges = [range(i * step, min((i + 1) * step, size)) for i, step, size in spans]
        return _read((name, block_id), chunk, ranges)

    return da.map_blocks(
        load,
        chunks=da.core.normalize_chunks(chunk_shape, shape),
        dtype=dtype,
        meta=np.empty((0,) * len(shape), dtype),
        name=name,
    )
