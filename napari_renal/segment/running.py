"""Running models on a slide, saving as they go."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice

import shapely
from shapely import Geometry

from napari_renal.models import Model
from napari_renal.models.devices import choose_device
from napari_renal.progress import Progress
from napari_renal.quality import check_patches
from napari_renal.segment.detection import Detector
from napari_renal.segment.grid import Window
from napari_renal.segment.memory import release_freed_memory
from napari_renal.segment.options import RunOptions
from napari_renal.segment.pending import run_to_do
from napari_renal.segment.pieces import find_pieces
from napari_renal.segment.planning import plan_run
from napari_renal.segment.predictors import compile_models
from napari_renal.segment.probabilities import Probabilities
from napari_renal.segment.slide_options import options_for, remember
from napari_renal.slides import Region, Slide
from napari_renal.study import Run, SlideStore, Study, polygonal
from napari_renal.study.classes import TISSUE
from napari_renal.study.shapes import without_holes

_TILES_PER_BLOCK = 3
_BLOCKS_AHEAD = 5
_LEAST_BLOCKS_PER_STRIP = 6
_TISSUE_MARGIN_UM = 15
_PREREQUISITE_MARGIN_UM = 100


def run_models(
    slide: Slide,
    store: SlideStore,
    models: Sequence[Model],
    *,
    region: Geometry | None = None,
    options: RunOptions | None = None,
    study: Study | None = None,
    alone: bool = False,
) -> Iterator[Progress]:
    """Run the models and their prerequisites on `region`, or on the whole slide.

    Stop iterating to cancel. The same call later resumes, and skips what is current.
    `alone` leaves the prerequisites' objects as they are.
    """
    options = options or options_for(slide, store, study)
    slide.pixel_size = store.require_pixel_size()
    ordered, area = plan_run(slide, models, region, options, study, alone=alone)
    whole = shapely.box(*slide.region.bounds)
    if on_cpu := choose_device(options.device) == "cpu":
        yield Progress(ordered[0].name, 0, 1)
    margin_px = _PREREQUISITE_MARGIN_UM / slide.pixel_size.mean_um
    needed = {name for model in ordered for name in model.card.requires}
    with store.runs.exclusive():
        remember(slide, store, options)
        # Lazy: they run where they are first reached.
        checks = check_patches(slide, store, area, threads=options.thread_count)
        for model in ordered:
            if on_cpu:  # each in its turn, so that the first glomerulus need not wait for all
                compile_models([model])
            own = area
            if model.card.whole_slide or area.equals(whole):
                own = whole
            elif model.name in needed:
                own = area.buffer(margin_px, join_style="mitre").intersection(whole)
            asked = any(model.name == given.name for given in models)
            run = run_to_do(store, model, own, options, asked=asked)
            if run is not None:
                if region is None:  # so that a large slide needs little more than a small one
                    mpp = model.card.for_species(options.species).mpp
                    slide.forget_coarser(mpp / slide.pixel_size.mean_um)
                    release_freed_memory()
                yield from _timed(_run(slide, store, model, run, options))
                store.runs.finish(run)
            if not model.card.whole_slide:  # not sooner, as review waits for the first objects
                yield from checks
        yield from checks


def _run(
    slide: Slide, store: SlideStore, model: Model, run: Run, options: RunOptions
) -> Iterator[Progress]:
    tissue = _tissue(store) if model.card.requires else None
    with Probabilities(slide, model, options, tissue) as probabilities:
        detector = Detector(model, probabilities, store, tissue)
        if model.card.whole_slide:
            found = detector.regions((yield from find_pieces(probabilities)))
            lost = probabilities.unreadable(run.region)
            store.runs.save_block(run, "slide", run.region, found, unreadable=lost)
            yield Progress(model.name, 1, 1, slide.region)
            return
        blocks = _blocks(probabilities, run.region)
        if not (saved := store.runs.saved_blocks(run)):
            rest = run.region.difference(shapely.union_all(list(blocks.values())))
            store.runs.clear(run, rest)
        keys = {block: f"{block.left},{block.top}" for block in blocks}
        pending = [block for block in blocks if keys[block] not in saved]
        done = len(blocks) - len(pending)
        yield Progress(model.name, done, max(len(blocks), 1))
        coming = (Region.from_bounds(*blocks[block].bounds) for block in pending)
        for index, block in enumerate(pending):
            for bounds in islice(coming, 1 if index else _BLOCKS_AHEAD):
                probabilities.request(probabilities.grid.window(bounds).padded(1))
            area = blocks[block]
            found = detector.detect(area)
            store.runs.save_block(
                run, keys[block], area, found, unreadable=probabilities.unreadable(area)
            )
            reach = shapely.total_bounds([area, *(item.geometry for item in found)]).tolist()
            yield Progress(model.name, done + index + 1, len(blocks), Region.from_bounds(*reach))


def _tissue(store: SlideStore) -> Geometry:
    """Tissue as the study has it now, with holes filled, since a large lumen is a hole."""
    filled = shapely.union_all([without_holes(o.geometry) for o in store.objects(classes=[TISSUE])])
    return filled.buffer(_TISSUE_MARGIN_UM / store.require_pixel_size().mean_um, quad_segs=2)


def _blocks(probabilities: Probabilities, region: Geometry) -> dict[Window, Geometry]:
    """The blocks with tissue, in working order, and the part of `region` in each.

    They go row by row, so that a block finds its neighbours' tiles in the cache. Tissue that is
    too wide for that goes in strips, and the tiles between two strips are worked out twice.
    """
    grid, side = probabilities.grid, probabilities.step * _TILES_PER_BLOCK
    cells = grid.window(Region.from_bounds(*region.bounds)).cells(side)
    blocks = [cell for cell in cells if probabilities.passes(cell)]
    per_strip = max(probabilities.tiles_kept // (2 * _TILES_PER_BLOCK**2), _LEAST_BLOCKS_PER_STRIP)
    if max(Counter(block.top for block in blocks).values(), default=0) > per_strip:
        blocks.sort(key=lambda block: block.left // (side * per_strip))
    parts = {block: grid.box(block).intersection(region) for block in blocks}
    return {cell: polygonal(part) for cell, part in parts.items() if part.area > 0}


def _timed(steps: Iterator[Progress]) -> Iterator[Progress]:
    started, first = time.monotonic(), None
    for step in steps:
        if first is None:
            started, first = time.monotonic(), step.done
        elif step.done > first:
            left = (time.monotonic() - started) / (step.done - first) * (step.total - step.done)
            step = Progress(step.stage, step.done, step.total, step.changed, left)
        yield step
