import pytest
import torch

from napari_renal.learn.data import lessons
from napari_renal.learn.data.examples import Source
from napari_renal.learn.evaluate.evaluation import predict
from napari_renal.learn.settings import PRESETS, Schedule
from napari_renal.learn.train.growth import with_bare_classes
from napari_renal.learn.train.losses import label_loss, segmentation_loss
from napari_renal.learn.train.muon import Muon
from napari_renal.learn.train.training import train_segmenter
from napari_renal.models import Model
from napari_renal.segment.compiler import compile_model
from tests.learn import discs


@pytest.fixture(scope="module")
def sources():
    return [Source(lessons.examples(discs.CARD, discs.labelled(0)))]


def test_unlabelled_pixels_get_no_gradient():
    loss = segmentation_loss(discs.CARD, cross_entropy=1, dice=1, channel_weights={})
    logits = torch.randn(1, 2, 4, 4, requires_grad=True)
    allowed = torch.tensor([[0, 0, 1, 2]] * 4)[None]
    loss(logits, allowed).backward()
    assert (logits.grad[..., :2] == 0).all() and (logits.grad[..., 2:] != 0).all()
    assert loss(logits, allowed * 0) == 0


def test_a_partial_label_is_content_with_any_of_its_channels():
    probabilities = torch.tensor([[0.2, 0.7, 0.1], [0.2, 0.1, 0.7]])
    assert label_loss(probabilities.log(), torch.tensor([6, 6])) == pytest.approx(0.2231, abs=1e-3)


def test_muon_steps_as_far_along_a_filters_weak_directions_as_along_its_strong_ones():
    weight = torch.nn.Parameter(torch.zeros(3, 2, 3, 3))
    weight.grad = (torch.eye(3, 18) * torch.tensor([[1], [0.2], [0.05]])).view_as(weight)
    Muon([weight], lr=1).step()
    steps = -weight.flatten(1).diagonal()
    assert steps.min() > steps.max() / 2 > 0


@pytest.mark.parametrize("muon", [False, True])
def test_an_interrupted_training_ends_with_the_same_weights(sources, tmp_path, muon):
    def train(name, report=lambda _: None):
        schedule = Schedule(steps=4, patch_px=32, batch_size=2, head_rate=3, muon=muon)
        options = {"pretrained": False, "device": "cpu", "report": report}
        train_segmenter(discs.CARD, sources, schedule, tmp_path / name, **options)
        return Model.from_folder(tmp_path / name).digest

    def interrupt(_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train("parted", interrupt)
    steps = []
    assert train("parted", steps.append) == train("whole")
    assert all(step.number > 1 for step in steps)


def test_the_budget_is_spent_by_steps_or_by_time():
    schedule = Schedule(steps=100, minutes=1)
    assert (schedule.share_done(50, 15), schedule.share_done(10, 60)) == (0.5, 1)


def test_a_new_channel_leaves_the_old_predictions_alone(start, sources, tmp_path):
    card = with_bare_classes(start.card, ["Cast"])
    schedule = Schedule(steps=1, learning_rate=0, patch_px=32, keep_statistics=True)
    train_segmenter(card, sources, schedule, tmp_path, start=start, device="cpu")
    compile_model(grown := Model.from_folder(tmp_path))
    image = discs.labelled(1)
    assert [item.class_name for item in predict(grown, image).objects] == ["Glomerulus"] * 20


@pytest.mark.parametrize("name", PRESETS)
def test_each_preset_takes_a_step_and_runs(name, sources, tmp_path):
    preset, steps = PRESETS[name], []
    train_segmenter(
        *(discs.CARD.changed(network=preset.network), sources),
        *(Schedule(steps=1, patch_px=64, batch_size=2), tmp_path),
        pretrained=False,
        objective=preset.objective,
        device="cpu",
        report=steps.append,
    )
    assert 0 < steps[0].loss < 10
    compile_model(model := Model.from_folder(tmp_path))
    found = predict(model, discs.labelled(1, columns=1, rows=1)).objects
    assert all(item.model == "discs" for item in found)
