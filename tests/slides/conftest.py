import numpy as np
import pytest
import tifffile
from scipy import ndimage


@pytest.fixture(scope="session")
def picture():
    """A smooth, pink, synthetic bright-field picture whose sides divide by nothing."""
    noise = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(771, 1031, 3)), (6, 6, 0))
    return np.clip(noise * 400 + (210, 150, 190), 0, 255).astype(np.uint8)


@pytest.fixture
def write_svs(tmp_path):
    """Write an Aperio-style file. Levels are block means, with their sizes rounded down."""

    def write(pixels, *, fields=b"|MPP = 0.25", downsamples=(1, 4), after=(), **options):
        path = tmp_path / "slide.svs"
        with tifffile.TiffWriter(path) as tiff:
            for step in downsamples:
                height, width = pixels.shape[0] // step, pixels.shape[1] // step
                blocks = pixels[: height * step, : width * step].reshape(height, step, -1, step, 3)
                tiff.write(
                    blocks.mean(axis=(1, 3)).round().astype(np.uint8),
                    tile=(128, 128),
                    description=b"Aperio Image Library\n" + fields,
                    metadata=None,
                    **options,
                )
            for extra, extra_options in after:
                tiff.write(extra, metadata=None, **extra_options)
        return path

    return write
