import numpy as np
import pytest
import shapely
from skimage.color import rgb2lab

from napari_renal.errors import DataError, SlideError, UncalibratedError
from napari_renal.phenotypes import load_encoder
from napari_renal.phenotypes.embedding import Embedder
from napari_renal.phenotypes.glass import mirror_tissue
from napari_renal.phenotypes.stain import StainTarget, measure_stain, normalize_stain
from napari_renal.phenotypes.tiles import MPP, Grid, is_tissue
from napari_renal.slides import PixelSize
from napari_renal.study import SlideObject
from tests.phenotypes.textures import DOTS, GLASS, RINGS, SIDE_PX, add_mosaic, texture

LAYOUT = [[RINGS, GLASS, DOTS], [DOTS, RINGS, RINGS]]


def places(study, name="a"):
    return sorted(map(tuple, Embedder(study, load_encoder(), 5).tiles(name).places.tolist()))


@pytest.mark.parametrize(("magnification", "side_um"), [(5, 451.584), (10, 225.792), (20, 112.896)])
def test_tiles_have_the_papers_size_in_each_direction(study, tmp_path, magnification, side_um):
    add_mosaic(study, tmp_path, "a", LAYOUT)
    with study.store("a") as store:
        store.update_record(pixel_size_override=PixelSize(0.5, 0.6, "test"))
        grid = Grid.of(store, magnification)
    assert (grid.width_px * 0.5, grid.height_px * 0.6) == pytest.approx((side_um, side_um))


@pytest.mark.parametrize(("rows", "grey", "kept"), [(112, 220, 1), (113, 220, 0), (224, 219, 1)])
def test_a_tile_of_over_half_background_is_dropped(rows, grey, kept):
    tile = np.full((224, 224, 3), 120, np.uint8)
    tile[:rows] = grey
    assert is_tissue(tile) == kept


@pytest.mark.parametrize("mpp", MPP.values())
def test_tissue_is_mirrored_over_outer_glass_but_not_over_lumina(mpp):
    tile = np.random.default_rng(0).integers(60, 180, (224, 224, 3), np.uint8)
    lumen_px = round(50 / mpp)
    tile[110 : 110 + lumen_px, :lumen_px] = 240  # cut by the border
    assert np.array_equal(mirror_tissue(tile, mpp), tile)
    tile[:40] = 240
    covered = mirror_tissue(tile, mpp)
    assert np.array_equal(covered[44:], tile[44:])
    assert np.array_equal(covered[:44], tile[45:89][::-1])
    assert (mirror_tissue(np.full_like(tile, 240), mpp) == 240).all()


def test_reinhard_gives_the_target_in_cie_lab():
    tile = texture(RINGS, np.random.default_rng(0))
    target = StainTarget(mean=(62, 20, -12), sd=(12, 7, 5))
    lab = rgb2lab(normalize_stain(tile, target))
    assert lab.mean(axis=(0, 1)) == pytest.approx(target.mean, abs=0.7)
    assert lab.std(axis=(0, 1)) == pytest.approx(target.sd, abs=0.4)
    assert measure_stain([tile]).mean == pytest.approx(rgb2lab(tile).mean(axis=(0, 1)), abs=0.7)
    assert np.ptp(normalize_stain(np.zeros_like(tile), target), axis=(0, 1)).max() == 0


def test_tiles_follow_the_tissue_outlines_and_exclusions(study, tmp_path):
    add_mosaic(study, tmp_path, "a", LAYOUT)
    assert places(study) == [(0, 0), (0, 1), (1, 1), (2, 0), (2, 1)]
    left = SlideObject(shapely.box(0, 0, 1.4 * SIDE_PX, 2 * SIDE_PX), "Tissue")
    right = SlideObject(shapely.box(2 * SIDE_PX, 0, 3 * SIDE_PX, 1.6 * SIDE_PX), "Tissue")
    with study.store("a") as store:
        store.journal.apply("Draw", after=[left, right])
        assert places(study) == [(0, 0), (0, 1), (2, 0), (2, 1)]
        store.journal.apply("Exclude", before=[left], after=[left.edited(excluded=True)])
        assert places(study) == [(2, 0), (2, 1)]
        store.journal.apply("Exclude", before=[right], after=[right.edited(excluded=True)])
        assert places(study) == []


def test_embeddings_are_kept_and_a_damaged_cache_is_replaced(study, tmp_path):
    path, embedder = add_mosaic(study, tmp_path, "a", LAYOUT), Embedder(study, load_encoder(), 5)
    first = embedder.tiles("a")
    assert first.embeddings.shape == (5, 128)
    first.file.write_bytes(b"damaged")
    assert np.array_equal(embedder.tiles("a").embeddings, first.embeddings)
    path.unlink()
    assert np.array_equal(embedder.tiles("a").embeddings, first.embeddings)


def test_unsuitable_slides_are_refused_with_the_reason(study, tmp_path):
    add_mosaic(study, tmp_path, "coarse", LAYOUT)
    add_mosaic(study, tmp_path, "unknown", LAYOUT, seed=1, mpp=None)
    embedder = Embedder(study, load_encoder(), 20)
    with pytest.raises(SlideError, match="too coarse for 20×"):
        embedder.tiles("coarse")
    with pytest.raises(UncalibratedError):
        embedder.tiles("unknown")
    with pytest.raises(DataError, match="No slide can be used"):
        list(embedder.each())
    with pytest.raises(DataError, match="5, 10 or 20"):
        Embedder(study, load_encoder(), 40)
