"""A model's folder is untrusted input: it loads, or it is refused with a message."""

import json
import os
import pickle
import shutil
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from napari_renal.errors import ModelError
from napari_renal.models import Model, load_model
from napari_renal.models.card import Classifier, Output, Preset
from napari_renal.models.model import CARD, SEGMENTER, write_card
from napari_renal.segment.planning import with_prerequisites
from tests.segment import toys


@pytest.fixture
def folder(tmp_path):
    return Path(shutil.copytree(toys.spots().folder, tmp_path / "model"))


def change(folder, **fields):
    (folder / CARD).write_text(json.dumps(json.loads((folder / CARD).read_bytes()) | fields))


def output(**fields):
    return {"outputs": [{"class_name": "Tubule", "channels": ["blue"]} | fields]}


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"format": 2, "novelty": 1}, "newer napari-renal"),
        ({"name": "../outside"}, "name"),
        ({"mpp": 0}, "mpp"),
        ({"mpp": float("nan")}, "mpp"),
        ({"tile_px": 4096}, "tile_px"),
        ({"margin_px": 48}, "quarter"),
        ({"channels": [str(n) for n in range(33)]}, "at most 32"),
        ({"channels": ["red", "red", "blue"]}, "named once"),
        ({"whole_slide": True}, "one output"),
        ({"code": "os.system"}, "code"),
        ({"network": {"architecture": "os.system"}}, "architecture"),
        ({"network": {"encoder": "tu-hf_hub:someone/model"}}, "encoder"),
        ({"network": {"encoder": "tu-local-dir:/tmp"}}, "encoder"),
        ({"description": "x" * 2**20}, "1 MB"),
        ({"description": "\ud800"}, "Cannot read"),
        (output(channels=["mauve"]), "unknown channels"),
        (output(border_px=2), "unknown channels"),
        (output(inside="Tubule"), "must follow"),
        ({"network": {"architecture": "light-unet"}}, "decoder levels"),
        (output(max_size_px=10**6), "max_size_px"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_cards_are_refused_by_field(folder, fields, message):
    change(folder, **fields)
    with pytest.raises(ModelError, match=message):
        load_model(folder)


@pytest.mark.parametrize("text", [b"", b"[]", b"\xff\xfe\x00", b"[" * 100_000, b"1" * 9000])
def test_files_that_are_no_card_are_refused(folder, text):
    (folder / CARD).write_bytes(text)
    with pytest.raises(ModelError, match=CARD):
        load_model(folder)


def test_a_card_saved_by_notepad_loads(folder):
    text = (folder / CARD).read_text("utf-8").replace("\n", "\r\n")
    (folder / CARD).write_bytes(text.encode("utf-8-sig"))
    assert load_model(folder).digest == toys.spots().digest


def test_missing_and_oversized_files_are_named(folder):
    os.truncate(folder / SEGMENTER, 2**30 + 1)
    with pytest.raises(ModelError, match="1 GB"):
        load_model(folder)
    (folder / SEGMENTER).unlink()
    with pytest.raises(ModelError, match=f"lacks {SEGMENTER}"):
        load_model(folder)
    (folder / CARD).unlink()
    with pytest.raises(ModelError, match="it has no"):
        load_model(folder)


def places(value):
    for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
        yield value, key
        if isinstance(inner, dict | list):
            yield from places(inner)


SCALARS = st.one_of(
    *(st.none(), st.booleans(), st.integers(), st.floats(), st.text(st.characters(), max_size=4)),
    st.sampled_from(["Glomerulus", "red", "border", "\ud800", "\0", "1e999", 10**400]),
)
VALUES = (
    SCALARS
    | st.lists(SCALARS, max_size=3)
    | st.dictionaries(st.text(max_size=3), SCALARS, max_size=2)
)


def test_a_mutated_card_is_refused_or_fully_usable(folder):
    full = toys.spots().card.changed(
        mouse=Preset(mpp=0.5, min_area_um2={"Glomerulus": 10}),
        classifier=Classifier(class_name="Glomerulus", lesions=("No lesion",)),
        outputs=(
            toys.GLOMERULI,
            Output(class_name="Tuft", channels=("blue",), inside="Glomerulus"),
        ),
        figures=({"data": "d", "metric": "m", "value": 1, "interval": (0, 1)},),
        limitations=("none",),
    )
    shutil.copy(folder / SEGMENTER, folder / "classifier.safetensors")
    outcomes = set()

    @settings(
        max_examples=int(os.environ.get("FUZZ_EXAMPLES", 300)),
        deadline=None,
        derandomize=True,
        database=None,
    )
    @given(st.lists(st.tuples(st.integers(0, 200), VALUES), min_size=1, max_size=2))
    def check(mutations):
        fields = json.loads(full.model_dump_json())
        spots = list(places(fields))
        for index, value in mutations:
            holder, key = spots[index % len(spots)]
            holder[key] = value
        (folder / CARD).write_text(json.dumps(fields))
        try:
            model = load_model(folder)
        except ModelError as error:
            outcomes.add(str(error).encode() and "refused")
            return
        assert model.card.for_species("mouse").classes == model.card.classes
        digest = model.digest
        (folder / CARD).write_text(model.card.model_dump_json(), "utf-8")
        assert load_model(folder).digest == digest
        outcomes.add("loaded")

    check()
    assert outcomes == {"loaded", "refused"}


def test_the_digest_follows_what_decides_predictions_and_not_prose(folder):
    original = toys.spots()
    write_card(folder, original.card.changed(title="New", limitations=("Some",)))
    assert load_model(folder).digest == original.digest
    write_card(folder, original.card.changed(mpp=2))
    assert load_model(folder).digest != original.digest
    write_card(folder, original.card)
    shutil.copy(toys.spots(lopsided=True).folder / SEGMENTER, folder)
    assert load_model(folder).digest != original.digest


def test_prerequisites_come_first_and_circles_are_refused(folder):
    def named(name, *requires):
        return Model(folder, toys.spots().card.changed(name=name, requires=requires))

    ordered = with_prerequisites([named("a", "b", "tissue"), named("b", "tissue")], None)
    assert [model.name for model in ordered] == ["tissue", "b", "a"]
    with pytest.raises(ModelError, match="requires itself"):
        with_prerequisites([named("a", "b"), named("b", "a")], None)
    with pytest.raises(ModelError, match="needs the model 'b'"):
        with_prerequisites([named("a", "b")], None)


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("sprung"),)


def test_nothing_in_a_models_folder_is_run(folder, monkeypatch):
    from napari_renal.segment.predictors import compile_models

    monkeypatch.chdir(folder)
    (folder / SEGMENTER).write_bytes(pickle.dumps(Trap()))
    for name in ("torch.py", "numpy.py", "napari_renal.py", "model.py"):
        (folder / name).write_text("open('sprung', 'w')")
    with pytest.raises(ModelError, match=r"weights\.safetensors is damaged"):
        compile_models([load_model(".")])
    assert not (folder / "sprung").exists()
