"""Train `structures`: on labels, then on tiles that it and a teacher label, then for steadiness.

The labelled mice come only in the short last stage, which is repeated without each group.
"""

from dataclasses import replace
from functools import partial
from pathlib import Path

from napari_renal.learn.data.examples import Source
from napari_renal.learn.settings import Schedule
from napari_renal.models import Model
from napari_renal.models.model import SEGMENTER
from napari_renal.models.networks import load_network, save_network
from recipes.public import index_rows
from recipes.running import arguments, stage
from recipes.steadiness import steady_segmenter
from recipes.structures import sources, teacher, tiles, unknown
from recipes.structures.card import CARD

FIRST = Schedule(
    steps=1600, learning_rate=7e-3, head_rate=0.5, patch_px=128, batch_size=16, muon=True
)
TAUGHT = replace(FIRST, steps=6000, learning_rate=6e-3, seed=1)
STEADY = replace(FIRST, steps=1100, learning_rate=1.5e-3, patch_px=160, batch_size=14, seed=2)
WITH_MICE = replace(STEADY, steps=350, learning_rate=1.5e-3, patch_px=128, batch_size=16, seed=3)
train = partial(steady_segmenter, CARD, coarsest=teacher.COARSEST)


def for_people(data: Path, stages: Path) -> tuple[Model, list[Source]]:
    """The model before it has seen a labelled mouse, and what it last learnt from."""
    real, synthetic = sources.labelled_sources(data), sources.synthetic_source()
    windows = [example for source in real[-3:] for example in source.examples]
    labelled = [*real, sources.with_pasted(real, windows, 500)]
    first = stage(stages / "first", partial(train, [*labelled, synthetic], FIRST, start=None))
    head = teacher.fitted_head(labelled, stages / "teacher")
    seen = tiles.seen_by_teacher(data, head, stages / "tiles")

    def mix(pupil: Model) -> list[Source]:
        taught = list(tiles.taught_sources(seen, pupil))
        hosts = [example for source in taught for example in source.examples]
        return [
            *(
                replace(source, examples=[unknown.with_glass(e) for e in source.examples])
                for source in (*real, synthetic, *taught, sources.with_pasted(real, hosts, 1200))
            ),
            Source(unknown.damaged(hosts, 600), 9, focus_share=0.8),
            Source(list(unknown.tumours(data)), 3, focus_share=0),
        ]

    taught = stage(stages / "taught", lambda to: train(mix(first), TAUGHT, to, start=first))
    last = mix(taught)
    return stage(stages / "steady", partial(train, last, STEADY, start=taught, twins=True)), last


def go_halfway_back(model: Model, start: Model) -> None:
    """The mean of the weights before and after keeps what was learnt of human tissue."""
    network, before = load_network(model, SEGMENTER), load_network(start, SEGMENTER).state_dict()
    network.load_state_dict({k: (v + before[k]) / 2 for k, v in network.state_dict().items()})
    save_network(network, model.folder / SEGMENTER)


def build(data: Path, out: Path) -> None:
    stages = out / "stages"
    steady, human = for_people(data, stages)

    def finish(folder: Path, without: str = "") -> None:
        mice = sources.mouse_source(data, without)
        train([*human, mice], WITH_MICE, folder, start=steady, twins=True)
        go_halfway_back(Model.from_folder(folder), steady)

    stage(out, finish)
    rows = index_rows(data, sources.MOUSE, "train", "validation")
    for group in sorted({row["group"] for row in rows}):
        stage(stages / f"without-{group}", partial(finish, without=group))


if __name__ == "__main__":
    build(**vars(arguments(__doc__)))
