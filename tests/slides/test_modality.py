import numpy as np
import pytest
import tifffile
from PIL import Image

from napari_renal.slides import Modality, open_slide

Y, X = np.mgrid[-1:1:200j, -1:1:300j]
RADIUS = np.hypot(X, Y)[..., None]
NOISE = np.random.default_rng(0).normal(0, 2, (200, 300, 3))
LINES = 8 + 190 * np.exp(-((np.sin(14 * X + np.sin(9 * Y)) * 4) ** 2))[..., None]


@pytest.fixture
def opened(tmp_path):
    def open_as_png(pixels):
        Image.fromarray(np.clip(pixels, 0, 255).astype(np.uint8)).save(tmp_path / "a.png")
        return open_slide(tmp_path / "a.png")

    return open_as_png


@pytest.mark.parametrize("level", [0, 30, 128, 255])
@pytest.mark.parametrize("noise", [0, 1])
def test_an_empty_slide_is_bright_field(opened, level, noise):
    assert opened(level + noise * NOISE).modality is Modality.BRIGHTFIELD


@pytest.mark.parametrize("light", [1, 0.2, 0.6 * np.exp(-(RADIUS**2)), RADIUS < 0.7])
def test_dark_and_vignetted_pictures_are_bright_field(opened, picture, light):
    assert opened(picture[:200, :300] * light).modality is Modality.BRIGHTFIELD


def test_glass_beside_unscanned_white_is_bright_field(opened):
    assert opened(np.where(RADIUS < 1.2, 225 + NOISE, 255)).modality is Modality.BRIGHTFIELD


@pytest.mark.parametrize(
    ("colour", "first"),
    [((0, 1, 0), "Green"), ((1, 0, 0), "Red"), ((1, 0, 1), "Red"), ((1, 1, 1), "Grey")],
)
def test_an_rgb_export_is_fluorescence_with_its_stain_first(opened, colour, first):
    pixels = LINES * colour
    pixels[190:193, 250:290] = 255  # a scale bar
    slide = opened(pixels)
    assert (slide.modality, slide.channels[0]) == (Modality.FLUORESCENCE, first)
    values = slide.read_channel(slide.region, (300, 200))
    assert (values[:190] == LINES[:190, :, 0].astype(np.uint8)).all()


def test_three_stains_are_fluorescence(opened):
    pixels = np.dstack([np.roll(LINES, shift, axis=1) for shift in (0, 11, 22)])
    slide = opened(pixels - 6)
    assert (slide.modality, slide.channels) == (Modality.FLUORESCENCE, ("Red", "Green", "Blue"))


def test_a_palette_is_a_display_ramp_or_a_list_of_colours(tmp_path, picture):
    indices, ramp = LINES[..., 0].astype(np.uint8), np.zeros((3, 256), np.uint16)
    ramp[1] = np.minimum(np.arange(256) * 500, 65535)
    tifffile.imwrite(tmp_path / "ramp.tif", indices, colormap=ramp)
    with open_slide(tmp_path / "ramp.tif") as slide:
        assert slide.modality is Modality.FLUORESCENCE
        assert (slide.read_channel(slide.region, (300, 200)) == indices).all()
    quantised = Image.fromarray(picture[:200, :300]).quantize()
    quantised.save(tmp_path / "colours.tif")
    with open_slide(tmp_path / "colours.tif") as slide:
        assert (slide.thumbnail(300) == np.asarray(quantised.convert("RGB"))).all()


def test_real_images(shared_data):
    for path in sorted(shared_data.glob("foot-processes/amap/images/*")):
        with open_slide(path) as slide:
            assert slide.modality is Modality.FLUORESCENCE
            assert (slide.read_channel(slide.region, (1024, 1024)) == tifffile.imread(path)).all()
    with open_slide(next(shared_data.glob("formats/ndpi/*"))) as slide:
        assert (slide.modality, slide.channels[0]) == (Modality.FLUORESCENCE, "Red")
    for dark in ("aidpath/images/sescam02_022", "neptune/images/distal_tubule_sil_68_1"):
        with open_slide(next(shared_data.glob(f"*/{dark}.jpg"))) as slide:
            assert slide.modality is Modality.BRIGHTFIELD
