"""The classifier of `glomeruli`: taught by the labels and by DINOv2, then calibrated."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from scipy.optimize import minimize_scalar
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold
from torch import Tensor, nn
from torch.nn import functional

from napari_renal.learn.data.examples import Crop
from napari_renal.learn.data.sampling import crop_sampler
from napari_renal.learn.settings import Schedule
from napari_renal.learn.train.loop import fit
from napari_renal.learn.train.losses import label_loss
from napari_renal.learn.train.training import CHECKPOINTS
from napari_renal.models import Model
from napari_renal.models.devices import choose_device
from napari_renal.models.model import SEGMENTER
from napari_renal.models.networks import Scaled, build_classifier, load_network
from recipes.glomeruli import crops
from recipes.glomeruli.card import CARD
from recipes.glomeruli.crops import Case
from recipes.glomeruli.data import BACKGROUND, OPEN, SCLEROSED
from recipes.running import show
from recipes.steadiness import EARLY_LAYERS, freeze, with_varied_scans

LABELS = np.array([BACKGROUND, OPEN, SCLEROSED])
FEATURES = 64  # of the teacher's, which the classifier learns to give as well
TEACHER_SHARE = 0.25
COARSEST = 2.2
SCHEDULE = Schedule(steps=2200, batch_size=32, learning_rate=4e-3, muon=True, seed=5)


def permitted(cases: Sequence[Case]) -> np.ndarray:
    return np.array([case.crop.allowed & LABELS > 0 for case in cases])


def kind_weights(kinds: Sequence[tuple[str, int]]) -> np.ndarray:
    """The square root keeps small sets and the rarer sclerosed class in view."""
    counts = Counter(kinds)
    weights = np.array([counts[k] ** -0.5 * (1.8 if k[1] == SCLEROSED else 1) for k in kinds])
    return weights / weights.mean()


def opinions(cases: Sequence[Case], embeddings: np.ndarray) -> np.ndarray:
    """The teacher's probabilities for each crop, from a head that never saw its slide."""
    allowed = permitted(cases)
    weights = kind_weights([(case.name, case.crop.allowed) for case in cases])
    scaled = (embeddings - embeddings.mean(0)) / embeddings.std(0)
    found = np.zeros(allowed.shape)
    for rest, fold in GroupKFold(8).split(scaled, groups=[(c.name + c.group) for c in cases]):
        rest = rest[allowed[rest].sum(1) == 1]
        head = LogisticRegression(C=0.01, max_iter=300)
        head.fit(scaled[rest], allowed[rest].argmax(1), weights[rest])
        found[fold] = head.predict_proba(scaled[fold])
    return found


def soft_labels(cases: Sequence[Case], opinion: np.ndarray) -> np.ndarray:
    """The labels, softened by the teacher. It may overrule a glomerulus that nobody outlined."""
    allowed = permitted(cases)
    overlooked = (opinion[:, 0] < 0.15) & np.array([case.name != "arteries" for case in cases])
    unlabelled = np.array([case.name == crops.UNLABELLED_SET for case in cases])
    allowed[(overlooked & allowed[:, 0]) | unlabelled] = True
    within = (opinion + 1e-6) * allowed
    return (1 - TEACHER_SHARE) * within / within.sum(1, keepdims=True) + TEACHER_SHARE * opinion


class _Pupil(nn.Module):
    """The classifier, with a second head that is dropped after training."""

    def __init__(self, network: Scaled) -> None:
        super().__init__()
        self.network = network
        self.head = nn.Linear(network.body.head.in_features, FEATURES)

    def forward(self, pixels: Tensor) -> Tensor:
        body = self.network.body
        features = Scaled(body.encoder)(pixels)[0].mean((2, 3))
        return torch.cat([body.head(features), self.head(features)], 1)


def distilled(
    segmenter: Model, cases: Sequence[Case], embeddings: np.ndarray, folder: Path
) -> Scaled:
    soft = soft_labels(cases, opinions(cases, embeddings))
    names = np.array([case.name for case in cases])
    centred = embeddings.copy()
    for name in set(names):  # a set's stain is nothing to learn
        centred[names == name] -= embeddings[names == name].mean(0)
    features = PCA(FEATURES, random_state=0).fit_transform(centred)
    features /= features.std(0) ** 0.5
    targets = torch.from_numpy(np.hstack([soft, features])).float()

    def loss(outputs: Tensor, numbers: Tensor) -> Tensor:
        parts = [len(LABELS), FEATURES]
        logits, guess = outputs.float().split(parts, 1)
        wanted, seen = targets.to(outputs.device)[numbers].split(parts, 1)
        unlike = 1 - functional.cosine_similarity(guess, seen).mean()
        return functional.cross_entropy(logits, wanted) + unlike

    # A crop's label is its number, by which the loss looks up its targets.
    weights = kind_weights(list(zip(names, LABELS[soft.argmax(1)], strict=True)))
    groups = [([Crop(c.crop.image, c.crop.box, n)], weights[n]) for n, c in enumerate(cases)]
    torch.manual_seed(SCHEDULE.seed)
    network = build_classifier(CARD)
    encoder = load_network(segmenter, SEGMENTER).get_submodule("body.encoder.model")
    network.body.encoder.load_state_dict(encoder.state_dict())
    freeze(network, EARLY_LAYERS)
    fit(
        _Pupil(network),
        with_varied_scans(crop_sampler(crops.CLASSIFIER, groups), COARSEST),
        loss,
        SCHEDULE,
        device=choose_device("auto"),
        checkpoint=folder / CHECKPOINTS / "classifier.safetensors",
        report=show,
    )
    return network.cpu()


@torch.no_grad()
def logits(network: Scaled, cases: Sequence[Case]) -> Tensor:
    images = np.stack([crops.framed(case.crop, crops.CLASSIFIER.size_px) for case in cases])
    return torch.cat([network(part) for part in torch.from_numpy(images).split(16)])


@torch.no_grad()
def calibrate(network: Scaled, cases: Sequence[Case]) -> None:
    """Scale the last layer by the temperature that best fits crops of the validation slides."""
    found, allowed = logits(network, cases), torch.tensor([case.crop.allowed for case in cases])
    factor = minimize_scalar(lambda f: label_loss(found * f, allowed).item(), bounds=(0.3, 3)).x
    print(f"logits are scaled by {factor:.2f}")
    for parameter in network.body.head.parameters():
        parameter *= factor
