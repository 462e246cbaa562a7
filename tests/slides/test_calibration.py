import numpy as np
import pytest
import tifffile
from PIL import Image

from napari_renal.errors import SlideError
from napari_renal.slides import PixelSize, open_slide

GREY = np.zeros((8, 12), np.uint8)


def pixel_size(path, **options):
    with open_slide(path, **options) as slide:
        return slide.pixel_size


def test_a_slide_without_a_pixel_size_displays_and_takes_one(write_svs, picture):
    with open_slide(write_svs(picture, fields=b"|AppMag = 20"), mpp=0.5) as slide:
        assert slide.file_pixel_size is None
        assert slide.pixel_size == PixelSize(0.5, 0.5, "entered by the user")
        assert slide.thumbnail(100).shape == (75, 100, 3)


@pytest.mark.parametrize("mpp", [0, -0.5, float("nan"), float("inf"), 250, 2.5e-7])
def test_an_implausible_override_is_refused(write_svs, picture, mpp):
    with pytest.raises(SlideError, match="µm per pixel"):
        open_slide(write_svs(picture[:8, :8]), mpp=mpp)


@pytest.mark.parametrize(
    ("per_unit", "unit"),
    [
        (72, "inch"),
        (96, "inch"),
        (300, "inch"),
        (600, "inch"),
        (10, "centimeter"),
        (0, "centimeter"),
        (1, "none"),
        (40_000, "none"),
    ],
)
def test_print_and_unitless_resolutions_are_uncalibrated(tmp_path, per_unit, unit):
    tifffile.imwrite(tmp_path / "a.tif", GREY, resolution=(per_unit,) * 2, resolutionunit=unit)
    assert pixel_size(tmp_path / "a.tif") is None


@pytest.mark.parametrize("suffix", ["png", "jpg"])
def test_dots_per_inch_count_only_when_microscopic(tmp_path, suffix):
    path = tmp_path / f"a.{suffix}"
    Image.fromarray(GREY).save(path, dpi=(72, 72))
    assert pixel_size(path) is None
    Image.fromarray(GREY).save(path, dpi=(50_800, 50_800))
    assert pixel_size(path).x_um == pytest.approx(0.5)


def test_rationals_keep_their_denominator_and_sides_may_differ(tmp_path):
    resolution = (4_000_000, 100), (4_002_000, 100)
    tifffile.imwrite(tmp_path / "a.tif", GREY, resolution=resolution, resolutionunit="centimeter")
    size = pixel_size(tmp_path / "a.tif")
    assert (size.x_um, size.source) == (pytest.approx(0.25), "TIFF resolution tags")
    assert size.area_um2 == pytest.approx(0.25 * 0.25 / 1.0005)


@pytest.mark.parametrize(
    "fields",
    [
        b"|MPP = 0,2527|Left = 1,5",
        "|User = Zoë|MPP = 0.2527".encode(),
        b"|User = Zo\xeb \x81|MPP = 0.2527",
    ],
)
def test_decimal_commas_and_accents_keep_the_pixel_size(write_svs, picture, fields):
    size = pixel_size(write_svs(picture[:8, :8], fields=fields))
    assert size == PixelSize(0.2527, 0.2527, "Aperio header")


def test_ome_and_imagej_units(tmp_path):
    sizes = {"PhysicalSizeX": 22.7, "PhysicalSizeXUnit": "nm", "PhysicalSizeY": 0.03}
    tifffile.imwrite(tmp_path / "a.ome.tif", GREY, metadata=sizes)
    size = pixel_size(tmp_path / "a.ome.tif")
    assert (size.x_um, size.y_um) == pytest.approx((0.0227, 0.03))
    path = tmp_path / "b.tif"
    tifffile.imwrite(path, GREY, imagej=True, resolution=(0.05, 0.05), metadata={"unit": "nm"})
    assert pixel_size(path).x_um == pytest.approx(0.02)
    tifffile.imwrite(path, GREY, imagej=True, resolution=(1, 1), metadata={"unit": "pixel"})
    assert pixel_size(path) is None
