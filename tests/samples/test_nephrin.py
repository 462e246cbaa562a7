import numpy as np
import pytest
from PIL import Image
from skimage.measure import label
from skimage.morphology import skeletonize

from napari_renal.errors import RenalError
from napari_renal.samples import demo_nephrin, random_nephrin, sample_nephrin, synthetic_nephrin
from napari_renal.slides import Modality, open_slide


def median_process_px(mask):
    return np.median(np.bincount(label(mask == 1).ravel())[1:])


def slit_length_px(mask):
    return skeletonize(mask == 2).sum()


def test_the_seed_decides_everything():
    first, again, other = (random_nephrin(200, seed=seed) for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first.mask, other.mask)


def test_the_slit_is_bright_and_blur_dims_it_without_moving_it():
    sted, confocal = (synthetic_nephrin(256, blur_nm=nm, photons=20) for nm in (70, 250))
    assert np.array_equal(sted.mask, confocal.mask)
    contrasts = [
        image[mask == 2].mean() / image[mask == 1].mean() for image, mask in (sted, confocal)
    ]
    assert contrasts[0] > 1.4 > contrasts[1] > 1


def test_effacement_widens_processes_and_shortens_the_slit():
    masks = [synthetic_nephrin(512, effacement=e, coverage=1).mask for e in (0, 0.4, 1)]
    healthy, partial, effaced = map(slit_length_px, masks)
    assert healthy > 1.3 * partial > 1.3**2 * effaced > 0
    assert median_process_px(masks[1]) > 1.2 * median_process_px(masks[0])


def test_nothing_is_labelled_without_a_sheet():
    assert not synthetic_nephrin(128, coverage=0).mask.any()


def test_labels_resemble_the_real_training_labels(shared_data):
    real = np.asarray(Image.open(shared_data / "foot-processes/amap/masks/nephrin_05.png"))
    made = np.hstack([np.pad(synthetic_nephrin(512, seed=seed).mask, 1) for seed in range(6)])
    for measure, tolerance in (
        (median_process_px, 0.25),
        (lambda mask: (mask == 2).sum() / slit_length_px(mask), 0.07),
        (lambda mask: (mask == 1).sum() / (mask == 2).sum(), 0.25),
    ):
        assert measure(made) == pytest.approx(measure(real), rel=tolerance)


def test_the_sample_opens_as_calibrated_fluorescence():
    with open_slide(sample_nephrin()) as slide:
        assert slide.modality is Modality.FLUORESCENCE
        assert slide.pixel_size.x_um == pytest.approx(0.0227)
        assert np.array_equal(slide.read_channel(slide.region, (1024, 1024)), demo_nephrin().image)


@pytest.mark.parametrize(
    "options", [{"size_px": 100_000}, {"effacement": 2}, {"blur_nm": 0.08}, {"photons": 0}]
)
def test_bad_options_are_named(options):
    with pytest.raises(RenalError, match=next(iter(options))):
        synthetic_nephrin(**options)
