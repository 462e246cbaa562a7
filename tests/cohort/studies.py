"""A synthetic study of ellipses, whose structures flatten and shrink with a patient's severity."""

import numpy as np
import shapely
from PIL import Image
from shapely import affinity

from napari_renal.slides import open_slide
from napari_renal.study import SlideObject, Study

SIDE_PX = 1200
CUT_RADIUS_PX = 150


def ellipse(x, y, radius, flatness):
    return affinity.scale(shapely.Point(x, y).buffer(radius, quad_segs=6), 1, 1 - flatness)


def outlines(severity, rng):
    yield SlideObject(
        geometry=shapely.Point(0, 0).buffer(CUT_RADIUS_PX) & shapely.box(0, 0, 999, 999),
        class_name="Glomerulus",
    )
    for index in range(6):
        damage = np.clip(severity + rng.normal(0, 0.15), 0, 1)
        x, y, radius = 120 + 180 * index, 300 + rng.uniform(0, 60), rng.uniform(50, 60)
        outline = ellipse(x, y, radius, 0.05 + 0.4 * damage)
        yield SlideObject(geometry=outline, class_name="Glomerulus")
        tuft = ellipse(x, y, radius * (0.85 - 0.3 * damage), 0.05 + 0.5 * damage)
        yield SlideObject(geometry=tuft, class_name="Tuft")
    for index in range(12):
        radius = 26 - 10 * severity + rng.uniform(-2, 2)
        tubule = ellipse(100 + 60 * index, 700, radius, rng.uniform(0, 0.2))
        yield SlideObject(geometry=tubule, class_name="Tubule")


def make_study(folder, patients=12):
    """Patient 001 is the healthiest, and has a second slide."""
    study, rng = Study(folder / "study", create=True), np.random.default_rng(0)
    for index, number in enumerate([1, *range(1, patients + 1)]):
        path = folder / f"biopsy{index:02}.png"
        Image.new("RGB", (SIDE_PX, 800), (235, 200, 220 + index)).save(path)
        with open_slide(path, mpp=1) as slide, study.add(slide) as store:
            store.update_record(patient=f"{number:03}")
            store.journal.apply("Draw", after=list(outlines(number / patients, rng)))
    return study


def write_clinical(path, patients=12):
    """As a spreadsheet saves it: a title, semicolons, decimal commas and no leading zeros."""
    rows = [
        f"{n};{'mild' if n <= patients / 2 else 'severe'};{52 - 1.7 * n:.1f};{n % 2}".replace(
            ".", ","
        )
        for n in range(1, patients + 1)
    ]
    path.write_text("\n".join(["Our cohort;;;", "", "Patient ID;Stage;Rater;Failed", *rows]))
    return path
