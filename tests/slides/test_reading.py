"""Geometry, level choice and cost of reads."""

import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import imagecodecs
import numpy as np
import pytest
import tifffile

from napari_renal.errors import SlideError
from napari_renal.slides import ArraySlide, Region, open_slide
from napari_renal.slides.levels import level_for
from napari_renal.slides.pyramid import _CHUNKS
from napari_renal.slides.readers.tiff_pixels import TiffRaster


@pytest.fixture
def decoded(monkeypatch):
    """The width of the level behind each TIFF tile that gets decoded."""
    widths, decode = [], TiffRaster.decode_tile
    monkeypatch.setattr(
        TiffRaster, "decode_tile", lambda self, *at: widths.append(self.width) or decode(self, *at)
    )
    return widths


def write_huge(path, width, height, downsamples):
    """A slide of any size in a small file: every tile holds the same few bytes."""
    tile = imagecodecs.zstd_encode(np.full((1024, 1024, 3), (200, 120, 180), np.uint8))
    with tifffile.TiffWriter(path) as tiff:
        for step in downsamples:
            shape = height // step, width // step, 3
            tiles = iter([tile] * (-(-shape[0] // 1024) * -(-shape[1] // 1024)))
            tiff.write(tiles, shape=shape, dtype="uint8", tile=(1024, 1024), compression="zstd")
    return path


def test_full_resolution_is_exact_and_overhang_is_glass(write_svs, picture):
    with open_slide(write_svs(picture)) as slide:
        pixels = slide.read(Region(-5, -7, 1050, 800), (1050, 800))
        assert (slide.read(Region(5000, 0, 10, 10), (4, 4)) == 255).all()
    expected = np.full((800, 1050, 3), 255, np.uint8)
    expected[7:778, 5:1036] = picture
    assert (pixels == expected).all()


@pytest.mark.parametrize("compression", [None, "jpeg"])
@pytest.mark.parametrize("step", [0.37, 1, 1.3, 2, 2.53, 3.97, 4, 7.1, 10])
def test_pieces_match_the_whole(write_svs, picture, step, compression):
    def read(x, y, width, height):
        region = Region(-3.3 + x * step, 11.6 + y * step, width * step, height * step)
        return slide.read(region, (width, height))

    with open_slide(write_svs(picture, compression=compression)) as slide:
        pieces = [[read(x, y, w, h) for x, w in [(0, 47), (47, 83)]] for y, h in [(0, 9), (9, 81)]]
        assert (np.vstack([np.hstack(row) for row in pieces]) == read(0, 0, 130, 90)).all()


@pytest.mark.parametrize("step", [0.6, 1, 1.7, 2, 3.3, 4, 5.9, 8, 11.3])
def test_a_marker_in_the_far_corner_does_not_drift(write_svs, step):
    y, x = np.mgrid[:771, :1031] + 0.5
    spot = 255 - 200 * np.exp(-((x - 960.3) ** 2 + (y - 700.8) ** 2) / (2 * 12**2))
    with open_slide(write_svs(np.dstack([spot.round().astype(np.uint8)] * 3))) as slide:
        width, height = round(1031 / step), round(771 / step)
        ink = 255.0 - slide.read(slide.region, (width, height))[..., 0]
    rows, columns = np.mgrid[:height, :width] + 0.5
    assert np.average(columns, weights=ink) * 1031 / width == pytest.approx(
        960.3, abs=step / 20 + 0.02
    )
    assert np.average(rows, weights=ink) * 771 / height == pytest.approx(
        700.8, abs=step / 20 + 0.02
    )


@pytest.mark.parametrize("step", [1.7, 2, 3, 5.3, 17])
def test_reducing_does_not_alias(step):
    stripes = np.zeros((600, 600), np.uint8)
    stripes[:, ::2] = 200
    values = ArraySlide(stripes).read_channel(Region(20, 20, 30 * step, 30 * step), (30, 30))
    assert np.abs(values - 100).max() < 25


def test_a_level_a_hair_coarser_than_asked_is_used(write_svs, picture, decoded):
    with open_slide(write_svs(picture)) as slide:
        assert slide.width / slide.levels[1].width > 4
        assert [level_for(slide.levels, d).downsample for d in (1.8, 1.9, 3.7, 9)] == [1, 2, 4, 8]
        assert slide.modality == "bright-field"
        decoded.clear()
        slide.read(Region(0, 0, 400, 400), (100, 100))
    assert decoded == [257]


def test_a_tile_is_decoded_once(write_svs, picture, decoded):
    with open_slide(write_svs(picture)) as slide:
        for x in range(0, 900, 60):
            slide.read(Region(x, 100, 100, 100), (100, 100))
    assert len(decoded) == 9 * 7


def test_only_coarser_tiles_are_forgotten(write_svs, picture, decoded):
    with open_slide(write_svs(picture)) as slide:
        fine, coarse = ((Region(0, 0, side, side), (100, 100)) for side in (100, 400))
        slide.read(*fine)
        before = slide.read(*coarse)
        slide.forget_coarser(1)
        decoded.clear()
        slide.read(*fine)
        assert not decoded
        assert np.array_equal(slide.read(*coarse), before) and decoded


@pytest.mark.parametrize("downsamples", [(1, 4, 16, 64), (1,)])
def test_a_huge_slide_opens_without_being_read(tmp_path, decoded, downsamples):
    with open_slide(write_huge(tmp_path / "huge.tif", 100_000, 188_000, downsamples)) as slide:
        assert not decoded
        pyramid = slide.pyramid()
        assert pyramid[0].shape == (188_000, 100_000, 3)
        assert max(pyramid[-1].shape) <= 2048
        assert (pyramid[0][150_000:150_010, 99_990:].compute() == (200, 120, 180)).all()
    assert len(decoded) <= 40


def test_reducing_a_flat_slide_takes_bounded_memory(tmp_path):
    with open_slide(write_huge(tmp_path / "flat.tif", 12_000, 12_000, (1,))) as slide:
        tracemalloc.start()
        thumbnail = slide.thumbnail(100)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert (thumbnail == (200, 120, 180)).all()
    assert peak < 200e6  # the picture is 432 MB


def test_reducing_a_file_in_strips_decodes_each_strip_once(tmp_path, decoded, monkeypatch):
    monkeypatch.setattr("napari_renal.slides.raster._CACHE_BYTES", 0)
    pixels = np.full((4096, 4200), 9, np.uint8)
    tifffile.imwrite(tmp_path / "strips.tif", pixels, rowsperstrip=16, compression="zstd")
    with open_slide(tmp_path / "strips.tif") as slide:
        assert (slide.read_channel(slide.region, (1050, 1024)) == 9).all()
    assert len(decoded) == 4096 // 16


def test_the_pyramid_fills_gaps_and_matches_reads(write_svs, picture):
    with open_slide(write_svs(picture, downsamples=(1, 16))) as slide:
        pyramid = slide.pyramid()
        assert [level.shape[1] for level in pyramid] == [1031, 516, 258, 64]
        assert (pyramid[0].compute() == picture).all()
        reduced = slide.read(Region(0, 0, 1000, 700), (500, 350))
        assert (pyramid[1][:350, :500].compute() == reduced).all()


def test_a_closed_slide_leaves_no_pixels_in_the_cache(write_svs, picture):
    path = write_svs(picture)
    with open_slide(path) as other:
        other.pyramid()[0].compute()
        with open_slide(path) as slide:
            (shown := slide.pyramid()[0]).compute()
            names = {name for name, _ in _CHUNKS}
        assert names - {name for name, _ in _CHUNKS} == {shown.name}


def test_threads_read_the_same_pixels(write_svs, picture):
    path = write_svs(picture, compression="jpeg")
    regions = [Region(x, y, 300, 300) for x in range(0, 900, 130) for y in range(0, 700, 170)]
    with open_slide(path) as one, open_slide(path) as many, ThreadPoolExecutor(6) as pool:
        together = pool.map(lambda region: many.read(region, (140, 140)), regions)
        for region, pixels in zip(regions, together, strict=True):
            assert (pixels == one.read(region, (140, 140))).all()


def test_channels_planes_and_projection():
    stack = np.random.default_rng(1).integers(0, 4000, (2, 3, 20, 30), np.uint16)
    slide = ArraySlide(stack)
    assert (slide.read_channel(slide.region, (30, 20), channel=1, z=2) == stack[1, 2]).all()
    assert (slide.read_channel(slide.region, (30, 20)) == stack[0].max(axis=0)).all()
    assert not slide.read_channel(Region(-9, 0, 9, 9), (9, 9)).any()
    assert (slide.pyramid()[0].compute() == stack).all()
    with pytest.raises(SlideError, match="no channel 2"):
        slide.read_channel(slide.region, (3, 2), channel=2)
    with pytest.raises(SlideError, match="no z plane 3"):
        slide.read_channel(slide.region, (3, 2), z=3)


@pytest.mark.parametrize(
    ("region", "size"),
    [
        (Region(0, 0, 0, 5), (5, 5)),
        (Region(float("nan"), 0, 5, 5), (5, 5)),
        (Region(0, 0, 5, 5), (0, 5)),
        (Region(0, 0, 5, 5), (10**5, 10**5)),
    ],
)
def test_impossible_reads_are_refused(picture, region, size):
    with pytest.raises(SlideError, match="cannot be"):
        ArraySlide(picture).read(region, size)


def test_a_closed_slide_says_so(write_svs, picture):
    slide = open_slide(write_svs(picture))
    slide.close()
    with pytest.raises(SlideError, match="closed"):
        slide.thumbnail(10)


def test_importing_is_light():
    code = "import sys, napari_renal.slides; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "numpy" in loaded
    assert not loaded & {"torch", "cv2", "dask", "zarr", "openslide", "tifffile", "scipy"}
