import json
from collections import Counter

import numpy as np
import pytest
import shapely
import tifffile
from PIL import Image

from napari_renal.errors import DataError
from napari_renal.exchange.importing import plan_import
from napari_renal.study import Origin, Review

SQUARE = {"type": "Polygon", "coordinates": [[[10, 10], [30, 10], [30, 30], [10, 30], [10, 10]]]}


def labels(objects):
    return Counter(item.label.casefold() for item in objects)


def expected_labels(entry):
    """The classes and counts that the data set states for an annotation file, or None."""
    answers = entry["answers"]
    if summary := answers.get("QuPath's summary.json"):
        counts = (
            summary["annotationClassificationCounts"] | summary["detectionClassificationCounts"]
        )
    elif xml := answers.get("xml"):
        counts = xml.get("groups") or {
            f"Layer {number}" if layer["name"] in ("", "Description") else layer["name"]: count
            for number, layer in enumerate(xml["layers"], 1)
            if (count := layer["regions"])
        }
    elif not (counts := answers.get("json", {}).get("classes")):
        return None
    return {("unclassified" if k == "None" else k.casefold()): n for k, n in counts.items()}


def test_every_public_file_imports_with_its_counts_and_only_once(shared_data, make_bench):
    folder, checked = shared_data / "formats", 0
    for entry in json.loads((folder / "expected.json").read_bytes()):
        if expected := expected_labels(entry):
            bench, path = make_bench(), folder / entry["file"]
            plan_import(bench.study, bench.store, path).apply()
            objects = bench.store.objects()
            assert labels(objects) == expected, entry["file"]
            assert {item.origin for item in objects} == {Origin.IMPORT}
            assert plan_import(bench.study, bench.store, path).apply() is None, entry["file"]
            checked += 1
    assert checked == 30


def test_a_public_project_reads_like_its_geojson(shared_data, bench):
    folder = shared_data / "formats"
    project = plan_import(bench.study, bench.store, folder / "qupath_project/v0.6_lmd_demo")
    assert "may be another slide" in project.summary()
    geojson = folder / "qupath_geojson/v0.4plus_style/Single_cells.geojson"
    twins = {item.id: item for item in plan_import(bench.study, bench.store, geojson).added}
    assert len(project.added) == 131
    for item in project.added:
        assert (item.label, item.name) == (twins[item.id].label, twins[item.id].name)
        assert item.geometry.hausdorff_distance(twins[item.id].geometry) < 0.1


@pytest.mark.parametrize(
    "members",
    [
        {"properties": {"classification": "glomerulus:global  SCLEROSIS"}},
        {"properties": {"classification": {"name": " Glomerulus\0 : Global_sclerosis"}}},
        {"properties": {"Classification": {"Names": ["GLOMERULUS", "GlobalSclerosis"]}}},
        {
            "id": "PathAnnotationObject",
            "properties": {
                "classification": {"name": "Glomerulus: Global sclerosis", "colorRGB": -3140401},
                "measurements": [{"name": "Area", "value": float("nan")}],
            },
        },
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_each_dialect_reads_the_same(bench, members, encoding):
    text = json.dumps([{"type": "Feature", "geometry": SQUARE} | members], indent=1)
    plan = bench.plan_text(text.replace("\n", "\r\n").encode(encoding), "a.JSON")
    (item,) = plan.added
    assert (item.class_name, item.lesion) == ("Glomerulus", "Global sclerosis")
    assert (item.geometry.area, item.review, plan.unknown_classes) == (400, Review.ACCEPTED, {})


def test_foreign_classes_are_mapped_or_kept(bench):
    names = ["Sclerotic", "Glom: Crescent", "Fibrosis", "fibrosis", None, "CD3", "CD3-"]
    features = [bench.feature(bench.disc(50 + 50 * i, 50), name) for i, name in enumerate(names)]
    class_map = {"sclerotic": "glomerulus: global sclerosis", "Glom": "Glomerulus", "Typo": "Tuft"}
    plan = bench.plan(features, class_map=class_map)
    assert [item.label for item in plan.added] == [
        *("Glomerulus: Global sclerosis", "Glomerulus: Crescent", "Fibrosis", "Fibrosis"),
        *("Unclassified", "CD3", "CD3-"),
    ]
    assert plan.unknown_classes == {"Fibrosis": 2, "CD3": 1, "CD3-": 1}
    assert "no class 'Typo'" in plan.summary()
    plan.apply()
    assert bench.study.classes["Fibrosis"] == "#010203"

    bench.plan(features, class_map=class_map | {"Fibrosis": "Tubule", "*": "Artery"}).apply()
    counts = labels(bench.store.objects())
    assert (counts["tubule"], counts["artery"], counts.total()) == (2, 1, 7)


def test_awkward_objects_are_kept_or_reported(bench):
    def feature(coordinates, kind="Polygon"):
        return {"geometry": {"type": kind, "coordinates": coordinates}, "properties": None}

    bow_tie = feature([[[0, 0], [20, 20], [20, 0], [0, 20]]])
    collection = {
        "type": "GeometryCollection",
        "geometries": [SQUARE, feature([1, 2], "Point")["geometry"]],
    }
    features = [
        *(bow_tie, bow_tie, feature([[[5, 5], [9, 9]]]), {"geometry": None}),
        {"geometry": collection, "properties": {"childObjects": [feature([5000, 5, 0], "Point")]}},
    ]
    plan = bench.plan(features)
    assert [item.geometry.area for item in plan.added] == [200, 200, 0, 400, 0]
    for words in (
        "Repaired",
        "no area: 1",
        "no outline: 1",
        "stray",
        "repeat",
        "1 of 5 objects lie",
    ):
        assert words in plan.summary()
    plan.apply()
    assert bench.plan(features).apply() is None


def test_rings_listed_without_their_parts_make_holes_and_islands(bench):
    rings = [square(0, 100), square(200, 210), square(20, 80), square(40, 50)]
    (item,) = bench.plan([{"type": "MultiPolygon", "coordinates": rings}]).added
    assert item.geometry.area == 10_000 + 100 - 3600 + 100


def region(points, **attributes):
    vertices = "".join(f'<Vertex X="{x}" Y="{y}"/>' for x, y in points)
    text = " ".join(f'{key}="{value}"' for key, value in attributes.items())
    return f"<Region {text}><Vertices>{vertices}</Vertices></Region>"


def square(low, high):
    return [(low, low), (high, low), (high, high), (low, high)]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "iso-8859-1"])
def test_imagescope_holes_islands_and_shapes(bench, encoding):
    regions = [
        region(square(20, 80), NegativeROA=1),
        region(square(0, 100), Text="première"),
        region(square(40, 50)),
        region([("200,5", 200), ("240,5", 220)], Type=2),
        region([(300, 300), (330, 340)], Type=4),
        region(square(500, 510), NegativeROA=1),
    ]
    text = (
        f'<?xml version="1.0" encoding="{encoding.removesuffix("-sig")}"?>\r\n'
        '<Annotations MicronsPerPixel="0,25"><Annotation Id="1" Name="Artère" LineColor="255">'
        f"<Regions>{''.join(regions)}</Regions></Annotation></Annotations>"
    )
    plan = bench.plan_text(text.encode(encoding), "a.xml")
    areas = [item.geometry.area for item in plan.added]
    assert areas == pytest.approx([6400, 100, np.pi * 200, 0], rel=1e-3)
    assert (plan.added[0].name, plan.added[3].geometry.length) == ("première", 50)
    assert "negative region in no other region: 1" in plan.summary()
    assert "drawn at 0.25 µm/px" in plan.summary()
    plan.apply()
    assert bench.study.classes["Artère"] == "#FF0000"


def test_asap_follows_the_stated_order_and_ignores_bounds(bounded_bench):
    corners = zip((0, 2, 1, 3), (0, 10, 10, 0), (0, 10, 0, 10), strict=True)
    coordinates = "".join(f'<Coordinate Order="{n}" X="{x}" Y="{y}"/>' for n, x, y in corners)
    text = (
        '<ASAP_Annotations><Annotations><Annotation Name="Annotation 0" Type="Polygon" '
        f'PartOfGroup="None"><Coordinates>{coordinates}</Coordinates></Annotation></Annotations>'
        "</ASAP_Annotations>"
    )
    (item,) = bounded_bench.plan_text(text, "a.xml").added
    assert item.geometry.equals(shapely.box(0, 0, 10, 10))
    assert (item.class_name, item.name) == (None, None)


def plan_mask(bench, mask, name="mask.png", **options):
    path = bench.folder / name
    Image.fromarray(mask).save(path) if name.endswith("png") else tifffile.imwrite(path, mask)
    return plan_import(bench.study, bench.store, path, **options)


@pytest.mark.parametrize(
    ("dtype", "name"), [("u1", "m.png"), ("u2", "m.png"), ("i4", "m.tif"), ("f4", "m.tiff")]
)
def test_a_mask_of_classes_is_traced_exactly_at_its_scale(bench, dtype, name):
    mask = np.zeros((40, 50), dtype)
    mask[:20] = np.random.default_rng(1).integers(0, 3, (20, 50))
    plan = plan_mask(bench, mask, name, class_map={"Label 1": "Tubule"})
    for value, class_name in ((1, "Tubule"), (2, "Label 2")):
        rows, columns = np.nonzero(mask == value)
        pixels = shapely.box(20 * columns, 20 * rows, 20 * columns + 20, 20 * rows + 20)
        outlines = [item.geometry for item in plan.added if item.class_name == class_name]
        assert shapely.union_all(outlines).equals(shapely.union_all(pixels))
        assert sum(outline.area for outline in outlines) == 400 * len(rows)
    plan.apply()
    assert plan_mask(bench, mask, name, class_map={"Label 1": "Tubule"}).apply() is None


def test_numbered_coloured_and_binary_masks(bench):
    numbered = np.arange(80, dtype=np.uint16).reshape(8, 10).repeat(10, 0).repeat(10, 1)
    plan = plan_mask(bench, numbered, class_map={"*": "Nucleus"})
    assert Counter((o.label, o.geometry.area) for o in plan.added) == {("Nucleus", 10_000): 79}

    coloured = np.full((80, 100, 3), 255, np.uint8)
    coloured[10:20, 10:30] = (255, 0, 0)
    assert [(o.label, o.geometry.area) for o in plan_mask(bench, coloured).added] == [
        ("#FF0000", 20_000)
    ]
    binary = coloured[..., 1] == 0
    for mask in (binary, np.dstack([binary.astype(np.uint8) * 255] * 3)):
        assert [o.geometry.bounds for o in plan_mask(bench, mask).added] == [(100, 100, 300, 200)]
    assert plan_mask(bench, np.zeros((80, 100), np.uint8)).added == []


@pytest.mark.parametrize(
    ("mask", "words"),
    [
        (np.ones((100, 100), np.uint8), "not the shape of this slide"),
        (np.random.default_rng(0).integers(0, 255, (80, 100), np.uint8), "looks like a picture"),
        (np.full((80, 100), 0.5, np.float32), "not whole numbers"),
        (np.ones((2, 80, 100), np.uint8), "several planes"),
    ],
)
def test_what_is_no_mask_of_the_slide_is_refused(bench, mask, words):
    with pytest.raises(DataError, match=words):
        plan_mask(bench, mask, "mask.tif")
