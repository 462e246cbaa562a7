"""All that can be learnt in seconds for one model: its findings, and its outlines."""

from collections.abc import Generator

from napari_renal.errors import DataError
from napari_renal.learn.data.holdout import reviewed_for
from napari_renal.learn.quick.figures import enter_figures, head_in_figures, leave_figures
from napari_renal.learn.quick.lesson import Lesson
from napari_renal.learn.quick.pool import Pool
from napari_renal.learn.quick.questions import Question
from napari_renal.learn.quick.shelf import save_head, start_lesson
from napari_renal.learn.quick.trial import adapt_on_study
from napari_renal.learn.versions import Version
from napari_renal.models import Model
from napari_renal.progress import Progress
from napari_renal.study import Study


def learn_quickly(
    study: Study, model: Model, species: str | None = None
) -> Generator[Progress, None, tuple[list[str], Version | None]]:
    """Save a head for each finding that people marked, say what came of it, and adapt the outlines.

    A finding is in the figures afterwards only if its record is good enough.
    """
    images, chosen = reviewed_for(study, model.card, species)
    told = list(chosen.notes)
    for name in model.card.classes:
        items = (item for image in images for item in image.objects if item.class_name == name)
        if not (marked := sorted({finding for item in items for finding in item.present})):
            continue
        pool = Pool(study, name, chosen.species)
        yield from pool.refresh()
        told += pool.problems.values()
        for finding in marked:
            told.append((yield from _settle(study, start_lesson(pool, Question(name, finding)))))
    if any(image.outline_corrections for image in images):
        return told, (yield from adapt_on_study(study, model, species))
    if len(told) == len(chosen.notes):
        raise DataError(
            f"Nothing is corrected for {', '.join(model.card.classes)} yet. Mend a few outlines, "
            "or mark a finding on a few objects."
        )
    return told, None


def _settle(study: Study, lesson: Lesson) -> Generator[Progress, None, str]:
    question, record = lesson.question, lesson.record
    if lesson.head is None:
        return f"{question.title}: nothing is learnt yet. Mark it absent on some objects too."
    yes = sum(chance > 0.5 for chance in lesson.suggestions.values())
    said = f"suggested on {yes} of {lesson.open_count} unjudged. {record.summary}"
    if record.shortfall:
        if head_in_figures(study, question, lesson.species):
            leave_figures(study, question, lesson.species)
        number = save_head(study, lesson).number
        return f"{question.title}, head {number}: {said} Not in the figures. {record.shortfall}"
    entered = yield from enter_figures(study, lesson)
    return " ".join(
        [f"{question.title}, head {entered.number}: {said} In the figures.", *entered.left_out]
    )
