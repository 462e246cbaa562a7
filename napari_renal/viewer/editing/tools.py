"""What each tool makes of presses and drags, in slide pixels. Free of Qt and napari."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from psygnal import Signal
from shapely import Geometry, LineString, Point, Polygon

from napari_renal.errors import RenalError
from napari_renal.slides import Region
from napari_renal.study import Edit, SlideObject, editing, polygonal, shapes
from napari_renal.viewer.editing.options import Options, Tool
from napari_renal.viewer.editing.session import Session

XY = tuple[float, float]
_CLICK_SLACK_PX = 4  # on the screen
_NOTHING_DRAWN = "Nothing was drawn: that lies off the slide, or on protected objects."
_BY_CORNERS = (Tool.POLYGON, Tool.SPLIT, Tool.REGION)


@dataclass(frozen=True, slots=True)
class Press:
    """How a gesture began."""

    step_px: float  # slide pixels per screen pixel
    alt: bool = False
    shift: bool = False


class Tools:
    sketch_changed = Signal()
    prompted = Signal(Geometry, Press)  # a point or a box for click-to-outline
    cancelled = Signal()
    said = Signal(str)

    def __init__(self, session: Session, options: Options) -> None:
        self._session = session
        self._store = session.store
        self._options = options
        self._press = Press(1)
        self._corners: list[XY] = []  # of a polygon or line that is being clicked out
        self._trail: list[XY] = []  # of the drag in progress
        self._pointer: XY | None = None
        self.proposal: Geometry | None = None
        self.ruler: tuple[XY, XY] | None = None

    @property
    def is_drawing(self) -> bool:
        return bool(self._corners or self._trail) or self.proposal is not None

    @property
    def is_removing(self) -> bool:
        return self._options.tool in (Tool.ERASER, Tool.SPLIT) or (
            self._press.alt and self._options.tool in (Tool.BRUSH, Tool.POLYGON, Tool.SCRIBBLE)
        )

    @property
    def sketch(self) -> Geometry | None:
        """What to show of the gesture so far."""
        tool = self._options.tool
        if self._trail and tool in (Tool.BRUSH, Tool.ERASER):
            return self._stroke(self._trail)
        if self._trail and tool == Tool.SCRIBBLE:
            return shapes.path(self._trail)
        if self._is_drag(self._trail) and self._drags_a_box:
            return shapes.path([self._trail[0], self._trail[-1]]).envelope
        if tool in _BY_CORNERS and self.is_drawing:
            loose_end = [self._pointer] if self._pointer and not self._trail else []
            return shapes.path([*self._corners, *self._trail, *loose_end])
        return self.proposal

    def press(self, point: XY, press: Press) -> None:
        if not self._corners:
            self._press = press
        self._trail, self.ruler = [point], None
        self.sketch_changed.emit()

    def move(self, point: XY) -> None:
        if self._trail:
            self._trail.append(point)
            if self._options.tool == Tool.RULER:
                self.ruler = self._trail[0], point
            if self._options.tool != Tool.MOVE or self._press.shift:
                self.sketch_changed.emit()

    def hover(self, point: XY) -> None:
        self._pointer = point
        if self._corners:
            self.sketch_changed.emit()

    def release(self, point: XY) -> None:
        if not self._trail:  # the gesture was cancelled while the button was down
            return
        trail, self._trail, self._pointer = [*self._trail, point], [], None
        try:
            self._end(trail)
        finally:
            self.sketch_changed.emit()

    def finish(self) -> None:
        """Complete the polygon or line that is being clicked out, or take the proposal."""
        corners, proposal, tool = self._corners, self.proposal, self._options.tool
        self.cancel()
        if proposal is not None:
            self._outline(proposal)
        elif tool == Tool.SPLIT and len(set(corners)) >= 2:
            self._split(LineString(corners))
        elif len(set(corners)) >= 3:
            area = polygonal(Polygon(corners))
            if area.is_empty:
                return
            if tool == Tool.REGION:
                self._session.set_region(area)
            elif self._press.alt:
                self._erase(area)
            elif self._press.shift and (target := self._only_selected):
                protect = self._options.protect
                edit = editing.paint(self._store, area, None, target=target, protect=protect)
                self._commit_and_select(edit)
            else:
                self._outline(area)

    def cancel(self) -> None:
        self._corners, self._trail, self.proposal, self.ruler = [], [], None, None
        self.cancelled.emit()
        self.sketch_changed.emit()

    def drop_corner(self) -> None:
        if len(self._corners) > 1:
            self._corners.pop()
            self.sketch_changed.emit()
        else:
            self.cancel()

    def propose(self, outline: Geometry | None) -> None:
        self.proposal = outline
        self.sketch_changed.emit()

    def object_at(self, point: XY, step_px: float) -> SlideObject | None:
        """The visible object under the pointer: one of the working class, or else the smallest."""
        working, spot = self._options.class_name, Point(point)
        slack = _CLICK_SLACK_PX * step_px
        hidden = self._options.hidden | self._options.masked(self._store.vocabulary)
        hits = [
            item
            for item in self._store.objects(Region(*point, 0, 0).padded(slack), limit=5_000)
            if item.class_name not in hidden
            and item.geometry.dwithin(spot, slack)
            and self._is_in_reach(item)
        ]
        return min(
            hits,
            key=lambda o: (o.class_name != working, o.geometry.distance(spot), o.geometry.area),
            default=None,
        )

    def _end(self, trail: list[XY]) -> None:
        tool, dragged = self._options.tool, self._is_drag(trail)
        start = Point(trail[0])
        box = shapes.path([trail[0], trail[-1]]).envelope
        if tool == Tool.MOVE:
            if not dragged:
                self._pick(trail[0])
            elif self._press.shift:
                boxed = editing.meeting(self._store, box, self._options.class_name)
                self._session.select(item.id for item in (*self._session.selection, *boxed))
        elif tool == Tool.ERASER or (tool == Tool.BRUSH and self._press.alt):
            self._erase(self._stroke(trail))
        elif tool == Tool.BRUSH:
            self._brush(self._stroke(trail), self._brush_target(trail))
        elif tool == Tool.SCRIBBLE:
            self._scribble(shapes.path(trail))
        elif tool == Tool.RULER:
            self.ruler = (trail[0], trail[-1]) if dragged else None
        elif tool == Tool.FILL:
            self._fill(start)
        elif tool == Tool.OUTLINE:
            self.prompted.emit(box if dragged and box.area else start, self._press)
        elif dragged and self._drags_a_box:
            self._session.set_region(box if box.area else None)
        elif dragged and not self._corners:
            self._corners = trail
            self.finish()
        else:
            self._corners += trail if dragged else trail[:1]

    @property
    def _drags_a_box(self) -> bool:
        tool = self._options.tool
        selecting = tool == Tool.MOVE and self._press.shift
        return not self._corners and (selecting or tool in (Tool.REGION, Tool.OUTLINE))

    @property
    def _only_selected(self) -> SlideObject | None:
        return self._selected[0] if len(self._selected) == 1 else None

    @property
    def _selected(self) -> list[SlideObject]:
        return [item for item in self._session.selection if self._is_in_reach(item)]

    def _is_in_reach(self, item: SlideObject) -> bool:
        """Regions lie under everything, so tools touch them only as the working class."""
        name = item.class_name
        return name == self._options.class_name or not self._store.vocabulary.record(name).is_region

    def _is_drag(self, trail: Sequence[XY]) -> bool:
        return any(math.dist(trail[0], p) > _CLICK_SLACK_PX * self._press.step_px for p in trail)

    def _stroke(self, trail: Sequence[XY]) -> Geometry:
        return shapes.stroke(trail, self._options.brush_px * self._press.step_px / 2)

    def _pick(self, point: XY) -> None:
        item = self.object_at(point, self._press.step_px)
        ids = [selected.id for selected in self._session.selection]
        if not (self._press.shift or self._press.alt):
            self._session.select([item.id] if item else [])
        elif item is not None:
            self._session.select(
                [i for i in ids if i != item.id] if item.id in ids else [*ids, item.id]
            )

    def _brush_target(self, trail: Sequence[XY]) -> SlideObject | None:
        """The object that a stroke starts in, or the selected one if the stroke enters it."""
        selected, start = self._only_selected, Point(trail[0])
        if selected and (self._press.shift or selected.geometry.intersects(start)):
            return selected
        if under := editing.meeting(self._store, start, self._options.class_name):
            return min(under, key=lambda item: item.geometry.area)
        return selected if selected and selected.geometry.intersects(shapes.path(trail)) else None

    def _targets(self, shape: Geometry) -> list[SlideObject]:
        """The selected objects that `shape` touches, or else those of the working class."""
        selected = [item for item in self._selected if item.geometry.intersects(shape)]
        return selected or editing.meeting(self._store, shape, self._options.class_name)

    def _brush(self, stroke: Geometry, target: SlideObject | None) -> None:
        class_name, protect = self._drawn_class, self._options.protect
        edit = editing.brush(self._store, stroke, class_name, target=target, protect=protect)
        if edit is None and target is None:
            raise RenalError(_NOTHING_DRAWN)
        self._commit_and_select(edit)

    def _outline(self, area: Geometry) -> None:
        edit = editing.outline(self._store, area, self._drawn_class, protect=self._options.protect)
        if edit is None:
            raise RenalError(_NOTHING_DRAWN)
        self._commit_and_select(edit)

    @property
    def _drawn_class(self) -> str:
        if (name := self._options.class_name) in self._options.masked(self._store.vocabulary):
            raise RenalError(f"A blinded read hides {name} outlines, so none can be drawn in it.")
        return name

    def _erase(self, area: Geometry) -> None:
        targets = self._targets(area)
        if not self._options.protect:
            targets += editing.meeting(self._store, area, self._options.class_name)
        unique = list({item.id: item for item in targets}.values())
        if not self._session.commit(editing.erase(self._store, area, unique)):
            self.said.emit(f"No {self._options.class_name} or selected object lies there.")

    def _scribble(self, line: Geometry) -> None:
        store, name, press = self._store, self._drawn_class, self._press
        if press.shift:
            edit = editing.wipe_scribbles(store, line.buffer(_CLICK_SLACK_PX * press.step_px), name)
        else:
            edit = editing.scribble(store, line, name, is_in=not press.alt)
        self._session.commit(edit)

    def _fill(self, point: Point) -> None:
        nearby = self._store.objects(
            Region(point.x, point.y, 0, 0), classes=[self._options.class_name]
        )
        for item in (*self._selected, *sorted(nearby, key=lambda o: o.geometry.area)):
            if shapes.without_holes(item.geometry).intersects(point) and (
                edit := editing.fill(self._store, point, item, protect=self._options.protect)
            ):
                return self._commit_and_select(edit)
        raise RenalError("There is no hole to fill there. Click inside a closed ring.")

    def _split(self, line: LineString) -> None:
        edit = editing.split(self._store, line, self._selected) or editing.split(
            self._store, line, editing.meeting(self._store, line, self._options.class_name)
        )
        if edit is None:
            raise RenalError("Nothing was split. Start and end the line outside the object.")
        self._commit_and_select(edit)

    def _commit_and_select(self, edit: Edit | None) -> None:
        if edit is not None:
            self._session.commit(edit)
            self._session.select([edit.after[0].id])
