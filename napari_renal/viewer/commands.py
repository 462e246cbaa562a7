"""Every action that has a key. The buttons, the bindings and the key table all come from here."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial, reduce
from operator import or_

from app_model.types import KeyCode, KeyMod
from qtpy.QtWidgets import QApplication, QInputDialog
from shapely import Geometry

from napari_renal.errors import RenalError
from napari_renal.slides import Region
from napari_renal.study import Verdict, editing
from napari_renal.study.classes import TISSUE
from napari_renal.study.sweep import plan_fields
from napari_renal.viewer.desk import Desk
from napari_renal.viewer.editing.finding_keys import KEYS, keyed_findings
from napari_renal.viewer.editing.options import BRUSH_RANGE_PX, Tool
from napari_renal.viewer.editing.reviewer import SWEEP_WIDENING
from napari_renal.viewer.messenger import Messenger

_MODIFIERS = {"Control": KeyMod.CtrlCmd, "Shift": KeyMod.Shift, "Alt": KeyMod.Alt}


@dataclass(frozen=True, slots=True)
class Command:
    label: str
    keys: tuple[str, ...]  # as napari spells them
    help: str
    action: Callable[[Desk], str | None]  # it may return a message
    repeats: bool = False  # while its key is held

    def run(self, desk: Desk, messenger: Messenger) -> None:
        with messenger.catching():
            if message := self.action(desk):
                messenger.say(message)

    @property
    def key_names(self) -> list[str]:
        return [key.replace("Control", "Ctrl").replace("-", "+") for key in self.keys]


def _accept(desk: Desk) -> None:
    stage = desk.require_stage()
    if stage.tools.is_drawing:
        stage.tools.finish()
        return
    if stage.reviewer.sweep is not None and not desk.selection:
        _require_visible(desk)
    stage.reviewer.accept()


def _reject(desk: Desk) -> None:
    stage = desk.require_stage()
    if stage.tools.is_drawing:
        stage.tools.drop_corner()
    else:
        stage.reviewer.reject()


def _mark(key: str, desk: Desk) -> None:
    stage = desk.require_stage()
    stage.tools.finish()
    if (name := keyed_findings(desk.study.vocabulary, desk.judged_class).get(key)) is None:
        raise RenalError(f"{desk.judged_class or 'That object'} has no finding on key {key}.")
    stage.reviewer.mark(name)


def _mark_all(verdict: Verdict, desk: Desk) -> None:
    stage = desk.require_stage()
    stage.tools.finish()
    stage.reviewer.mark_all(verdict)


def _comment(desk: Desk) -> None:
    reviewer = desk.require_stage().reviewer
    if len(desk.selection) != 1:
        raise RenalError("Select one object to comment on.")
    (item,) = desk.selection
    question = "Add a comment, which shows after the blinded read:" * desk.options.blind
    shown = " ".join((reviewer.seen(item).comment or "").split())
    text, confirmed = QInputDialog.getText(
        QApplication.activeWindow(), "Comment", question or "Comment on this object:", text=shown
    )
    if confirmed and text != shown:
        reviewer.comment(item, text)


def _undo(desk: Desk) -> None:
    stage = desk.require_stage()
    if stage.tools.is_drawing:
        stage.tools.drop_corner()
    else:
        stage.reviewer.undo()


def _cancel(desk: Desk) -> str | None:
    stage = desk.require_stage()
    was_drawing, is_sweeping = stage.tools.is_drawing, stage.reviewer.sweep is not None
    stage.tools.cancel()  # also an outline that is still being worked out
    if was_drawing or stage.reviewer.drop_choice():
        return None
    if desk.selection:
        desk.select([])
    elif stage.session.region is not None and not is_sweeping:
        stage.session.set_region(None)
    elif desk.options.tool != Tool.MOVE:
        return _choose(Tool.MOVE, desk)
    elif is_sweeping:
        return "T stops the sweep, and takes it up again at this field."
    return None


def _sweep(desk: Desk) -> str | None:
    stage, class_name = desk.require_stage(), desk.options.class_name
    if stage.reviewer.sweep is not None:
        stage.reviewer.stop_sweep()
        return None
    if stage.reviewer.resume_sweep():
        return None
    shown = stage.view.region
    store, aspect = stage.session.store, shown.width / shown.height / SWEEP_WIDENING
    desk.sweep(plan_fields(store, class_name, aspect=aspect), class_name)
    if TISSUE not in store.class_names():
        return "No tissue is outlined, so the sweep covers the whole image, glass included."
    return None


def _require_visible(desk: Desk) -> None:
    """Nobody can vouch for outlines that are not on the screen."""
    stage, class_name = desk.require_stage(), desk.options.class_name
    overlay, region = stage.overlay, stage.session.region
    if region is not None and not region.intersects(stage.view.outline):
        stage.show(Region.from_bounds(*region.bounds))
        raise RenalError("This region was out of sight. Look it over, then vouch for it again.")
    if class_name in overlay.style.hidden or not overlay.layer.visible:
        raise RenalError(f"{class_name} outlines are hidden. Show them before you vouch for them.")
    overlay.draw()
    if overlay.picture is None or class_name in overlay.picture.crowded:
        raise RenalError(f"Zoom in until the {class_name} outlines show before you vouch for them.")


def _region_or_view(desk: Desk) -> Geometry:
    stage = desk.require_stage()
    region = stage.session.region
    return stage.view.outline if region is None else region


def _mark_reviewed(desk: Desk) -> str | None:
    stage, class_name = desk.require_stage(), desk.options.class_name
    _require_visible(desk)
    edit = editing.mark_reviewed(stage.session.store, _region_or_view(desk), class_name)
    stage.session.commit(edit)
    if stage.reviewer.sweep is None:
        stage.session.set_region(None)
    return None if edit else f"That is already reviewed for {class_name}, or lies off the slide."


def _unmark_reviewed(desk: Desk) -> str | None:
    session, class_name = desk.require_stage().session, desk.options.class_name
    edit = editing.unmark_reviewed(session.store, _region_or_view(desk), class_name)
    return None if session.commit(edit) else f"Nothing there is marked reviewed for {class_name}."


def _exclude(desk: Desk) -> None:
    stage = desk.require_stage()
    session = stage.session
    if pieces := [item for item in session.selection if item.class_name == TISSUE]:
        session.commit(editing.set_excluded(session.store, pieces, not pieces[0].excluded))
    elif session.region is not None and stage.reviewer.sweep is None:
        session.commit(editing.exclude_area(session.store, session.region))
        session.set_region(None)
    else:
        raise RenalError("Select a tissue piece, or draw a region (R) around a fold, first.")


def _choose(tool: Tool, desk: Desk) -> str:
    desk.require_stage().activate()
    desk.options.tool = tool
    return TOOL_HELP[tool]


def _resize_brush(factor: float, desk: Desk) -> None:
    smallest, largest = BRUSH_RANGE_PX
    options = desk.options
    options.brush_px = min(largest, max(smallest, round(options.brush_px * factor)))


def _turn(degrees: float, desk: Desk) -> None:
    stage = desk.require_stage()
    stage.turn_to(stage.view.degrees + degrees)


def _toggle_fill(desk: Desk) -> None:
    desk.options.filled = not desk.options.filled


def _toggle_objects(desk: Desk) -> None:
    stage = desk.require_stage()
    if stage.overlay.layer.visible and stage.overlay.layer in desk.viewer.layers:
        stage.overlay.layer.visible = False
    else:
        stage.activate()


_TOOLS = {
    Tool.MOVE: ("M", "Drag to pan and click to select. Shift-click or Shift-drag selects several."),
    Tool.BRUSH: ("B", "Start inside an object to extend it, outside for a new one. Alt erases."),
    Tool.ERASER: ("E", "Erase from the selected object, or from any of the working class."),
    Tool.POLYGON: (
        "P",
        "Drag around an object, or click its corners and double-click. It replaces an outline "
        "that it encloses. Shift adds to the selected object; Alt cuts out.",
    ),
    Tool.FILL: ("G", "Click a hole to fill it, or an object to fill all its holes."),
    Tool.SPLIT: ("S", "Drag a line right across an object to cut it in two."),
    Tool.OUTLINE: (
        "W",
        "Drag a box around an object, or click it, then press Enter. "
        "Shift-click adds a part; Alt-click leaves one out.",
    ),
    Tool.SCRIBBLE: (
        "Q",
        "Drag within the working class to teach it, without changing a figure. Alt says that it "
        "is not there; Shift removes scribbles.",
    ),
    Tool.REGION: ("R", "Drag a box, or click corners, to segment, mark reviewed or exclude."),
    Tool.RULER: ("L", "Drag to measure a length."),
}
TOOL_HELP = {tool: text for tool, (_, text) in _TOOLS.items()}

_ALL = [
    Command(
        "Accept",
        ("Enter",),
        "Accept the outline and the scored findings as shown, and move on. With nothing selected, "
        "start the queue; in a sweep, mark the field reviewed.",
        _accept,
    ),
    Command("Reject", ("Delete", "Backspace"), "Delete the selection and move on.", _reject),
    Command(
        "None of these",
        ("1",),
        "Every finding that has a button is absent. Move on.",
        partial(_mark_all, Verdict.ABSENT),
    ),
    Command(
        "Cannot be judged",
        ("U",),
        "They cannot be judged, apart from those that you have marked. Move on.",
        partial(_mark_all, Verdict.UNJUDGEABLE),
    ),
    Command("Comment", ("C",), "Write a comment on the selected object.", _comment),
    Command(
        "Next",
        ("N",),
        "Go to the next object or field without a verdict.",
        lambda desk: desk.require_stage().reviewer.step(1),
    ),
    Command(
        "Back",
        ("Shift-N",),
        "Go to the previous object or field.",
        lambda desk: desk.require_stage().reviewer.step(-1),
    ),
    Command(
        "Sweep", ("T",), "Look through unreviewed tissue for missed objects, or pause.", _sweep
    ),
    Command(
        "Mark reviewed",
        ("K",),
        "Vouch that every object of the working class in the drawn region, or else the view, is "
        "outlined rightly. Training learns from these regions.",
        _mark_reviewed,
    ),
    Command("Unmark", ("Shift-K",), "Withdraw the region or view from those.", _unmark_reviewed),
    *(Command(t.value, (key,), text, partial(_choose, t)) for t, (key, text) in _TOOLS.items()),
    Command("Smaller brush", ("[",), "By a fifth.", partial(_resize_brush, 1 / 1.25), repeats=True),
    Command("Larger brush", ("]",), "By a quarter.", partial(_resize_brush, 1.25), repeats=True),
    Command(
        "Merge",
        ("J",),
        "Join the selected objects into one.",
        lambda desk: desk.require_stage().reviewer.merge(),
    ),
    Command(
        "Exclude",
        ("X",),
        "Leave the selected tissue piece or the drawn region out of every figure, or count the "
        "piece again.",
        _exclude,
    ),
    Command("Undo", ("Control-Z",), "Take back your last step, even after a restart.", _undo),
    Command(
        "Redo",
        ("Control-Shift-Z", "Control-Y"),
        "Make the step again.",
        lambda desk: desk.require_stage().reviewer.redo(),
    ),
    Command(
        "Cancel", ("Escape",), "Drop the drawing, the selection, the region or the tool.", _cancel
    ),
    Command("Fill objects", ("F",), "Show objects filled or as outlines.", _toggle_fill),
    Command(
        "Other sections",
        ("V",),
        "Show or hide the other sections and stains of this tissue, side by side.",
        lambda desk: desk.sections_requested.emit(),
    ),
    Command("Hide objects", ("D",), "Hide or show all objects.", _toggle_objects),
    Command(
        "Whole slide",
        ("H",),
        "Zoom out to the whole slide.",
        lambda desk: desk.require_stage().show_slide(),
    ),
    Command("Turn left", (",",), "Turn the slide by 15°.", partial(_turn, -15), repeats=True),
    Command("Turn right", (".",), "Turn it the other way.", partial(_turn, 15), repeats=True),
    Command("Next slide", ("PageDown",), "Open the next slide.", lambda w: w.step_slide(1)),
    Command("Previous slide", ("PageUp",), "Open the previous slide.", lambda w: w.step_slide(-1)),
    Command(
        "Save",
        ("Control-S",),
        "Not needed: every step is saved as you make it.",
        lambda desk: f"Every step is already saved in {desk.study.folder}",
    ),
]
COMMANDS = {command.label: command for command in _ALL}
_FINDINGS = [Command(f"Finding {key}", (key,), "", partial(_mark, key)) for key in KEYS]


def key_code(key: str) -> int:
    """Control stands for Command on macOS, which the same key given as text would not."""
    *modifiers, name = key.split("-")
    return reduce(or_, map(_MODIFIERS.__getitem__, modifiers), int(KeyCode.from_string(name)))


def bind_keys(desk: Desk, messenger: Messenger) -> None:
    """Give the open slide's Objects layer every command's keys."""

    def handler(command: Command) -> Callable[[object], object]:
        def each_time(_: object) -> None:
            command.run(desk, messenger)

        # napari drops the repeats of a held key for a generator, so a heavy finger on Enter
        # cannot accept glomeruli unseen.
        def once(layer: object) -> Iterator[None]:
            each_time(layer)
            yield

        return each_time if command.repeats else once

    if desk.stage is not None:
        for command in (*COMMANDS.values(), *_FINDINGS):
            for key in command.keys:
                desk.stage.overlay.layer.bind_key(key_code(key), handler(command))


def key_table() -> list[tuple[str, str, str]]:
    """Keys, name and meaning of each action."""
    return [
        ("2 to 9 or 0", "Finding", "Mark or unmark the finding that has this number."),
        *((" or ".join(c.key_names), c.label, c.help) for c in COMMANDS.values()),
        ("Space", "Pan", "Hold it and drag to pan with any tool. The wheel zooms."),
        ("Arrows", "Pan", "Move the view. In a z stack, left and right change the plane."),
    ]
