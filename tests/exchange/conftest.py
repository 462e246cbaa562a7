import json
from dataclasses import replace

import numpy as np
import pytest
import shapely
import tifffile

from napari_renal.exchange.geojson import export_geojson
from napari_renal.exchange.importing import plan_import
from napari_renal.slides import open_slide
from napari_renal.study import Origin, Review, SlideObject, Study


class Bench:
    """A study of one synthetic slide, with short ways to fill, export and import it."""

    def __init__(self, folder, slide_path):
        self.folder, self.slide_path = folder, slide_path
        self.study = Study(folder / "study", create=True)
        with open_slide(slide_path, mpp=0.5) as slide:
            self.store = self.study.add(slide)

    @staticmethod
    def disc(x, y, radius=20.0):
        """Off QuPath's grid, so that any rounding shows."""
        return shapely.Point(x + 0.123456, y + 0.654321).buffer(radius, quad_segs=4)

    def predict(self, shapes, class_name="Glomerulus", **fields):
        """Store predictions as a run would, replacing the earlier ones of the class."""
        fields |= {"origin": Origin.MODEL, "review": Review.UNREVIEWED, "model": class_name}
        objects = [SlideObject(shape, class_name, confidence=0.9, **fields) for shape in shapes]
        area = shapely.box(*self.store.region.bounds)
        runs = self.store.runs
        run = runs.begin(model=class_name, model_hash="0", classes=[class_name], region=area)
        runs.save_block(run, "all", area, objects)
        return objects

    def draw(self, *objects):
        self.store.journal.apply("Draw", after=objects)

    def edit(self, item, **changes):
        edited = item.edited(**changes) if changes else replace(item, review=Review.ACCEPTED)
        self.store.journal.apply("Edit", before=[item], after=[edited])
        return edited

    def objects(self):
        return {item.id: item for item in self.store.objects()}

    def export(self, **options):
        """The exported features by id."""
        path = export_geojson(self.study, self.store, self.folder / "out.geojson", **options)
        return {f.get("id"): f for f in json.loads(path.read_bytes())["features"]}

    def plan(self, features, name="edited.geojson", **options):
        features = list(features.values()) if isinstance(features, dict) else features
        text = json.dumps({"type": "FeatureCollection", "features": features})
        return self.plan_text(text, name, **options)

    def plan_text(self, content, name, **options):
        path = self.folder / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return plan_import(self.study, self.store, path, **options)

    @staticmethod
    def feature(shape, label=None, **members):
        properties = {"classification": {"name": label, "color": [1, 2, 3]}} if label else {}
        geometry = shapely.geometry.mapping(shape)
        return {"type": "Feature", "geometry": geometry, "properties": properties} | members


@pytest.fixture
def make_bench(tmp_path):
    benches = []

    def make(name="slide", *, seed=0, slide_path=None):
        folder = tmp_path / f"bench {len(benches)}"
        folder.mkdir()
        if slide_path is None:
            slide_path = folder / f"{name}.tif"
            pixels = np.full((800, 1000, 3), 240 - seed, np.uint8)
            tifffile.imwrite(slide_path, pixels, tile=(256, 256), compression="zlib")
        benches.append(Bench(folder, slide_path))
        return benches[-1]

    yield make
    for made in benches:
        made.store.close()


@pytest.fixture
def bench(make_bench):
    return make_bench()
