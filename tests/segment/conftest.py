import itertools
from contextlib import ExitStack

import numpy as np
import pytest

from napari_renal.slides import ArraySlide
from napari_renal.study import Study


@pytest.fixture
def fresh(tmp_path):
    """Put a slide, or an image at 1 µm/px, in a study of its own. Gives the slide and its store."""
    numbers = itertools.count()
    with ExitStack() as stack:

        def add(slide):
            slide = ArraySlide(slide, mpp=1) if isinstance(slide, np.ndarray) else slide
            study = Study(tmp_path / f"study {next(numbers)}", create=True)
            return slide, stack.enter_context(study.add(slide))

        yield add
