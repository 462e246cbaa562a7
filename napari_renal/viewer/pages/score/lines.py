"""A sheet's items as rows, which take scores by click or by key."""

import html

from qtpy.QtCore import Qt, Signal
from qtpy.QtGui import QFocusEvent, QKeyEvent, QMouseEvent
from qtpy.QtWidgets import QFrame, QLabel, QScrollArea, QToolButton, QVBoxLayout, QWidget

from napari_renal.measure.scores import Card, Line
from napari_renal.study.classes import IFTA
from napari_renal.viewer.widgets import label, row, tooltip

SHOW, JUDGE, AUDIT, DRAW = "Show", "Judge", "Audit", "Draw"
_ACCENT = "#2B8CD6"
_ROW = "Row {{ border: 1px solid {}; border-radius: 4px }}"
_VALUE = "QToolButton {{ min-width: 20px; min-height: 18px; border: 2px {} }}"
_PLAIN = _VALUE.format("solid transparent")
_PROPOSED = _VALUE.format(f"dotted {_ACCENT}; font-weight: bold")
_GIVEN = _VALUE.format(f"solid {_ACCENT}; background: {_ACCENT}; color: white; font-weight: bold")


class Row(QFrame):
    pressed = Signal()
    chosen = Signal(int)
    followed = Signal(str)

    def __init__(self, line: Line) -> None:
        super().__init__()
        self.line, item = line, line.item
        self.buttons = [self._button(value, text) for value, text in enumerate(item.values)]
        self.detail = QLabel(wordWrap=True, textFormat=Qt.TextFormat.RichText)
        self.detail.setMinimumWidth(1)
        self.detail.setTextInteractionFlags(Qt.TextInteractionFlag.LinksAccessibleByMouse)
        self.detail.linkActivated.connect(self.followed)
        top = row(label(f"{item.label}  {item.title}", bold=True), *self.buttons)
        top.setStretch(0, 1)
        column = QVBoxLayout(self)
        column.setContentsMargins(4, 3, 4, 3)
        column.setSpacing(1)
        column.addLayout(top)
        column.addWidget(self.detail)

    def show_line(self, line: Line, *, is_current: bool) -> None:
        self.line = line
        self.setStyleSheet(_ROW.format(_ACCENT if is_current else "transparent"))
        for value, button in enumerate(self.buttons):
            marked = _PROPOSED if line.is_proposed else _GIVEN
            button.setStyleSheet(marked if value == line.value else _PLAIN)
        parts = [html.escape(line.proposal.text)] * bool(line.item.rule or not line.scores)
        parts += [f'<a href="{n}" style="color: {_ACCENT}">{n}</a>' for n in _links(line)]
        parts += [f"<i>{html.escape(line.standing)}</i>"] * bool(line.scores)
        self.detail.setText(" · ".join(parts))

    def mousePressEvent(self, _: QMouseEvent) -> None:
        self.pressed.emit()

    def _button(self, value: int, meaning: str) -> QToolButton:
        button = QToolButton(text=str(value), toolTip=tooltip(meaning))
        button.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        button.clicked.connect(lambda: self.chosen.emit(value))
        return button


class Lines(QScrollArea):
    """It keeps its keys to itself: on the slide, they would judge or delete an object."""

    scored = Signal(str, object)  # a column, and its value or None
    followed = Signal(Line, str)
    current_changed = Signal()

    def __init__(self) -> None:
        super().__init__(widgetResizable=True)
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.rows: list[Row] = []
        self._index = 0

    @property
    def current(self) -> Line | None:
        return self.rows[self._index].line if self.rows else None

    def show_card(self, card: Card | None) -> None:
        lines = card.lines if card else []
        if [(r.line.column, r.line.item) for r in self.rows] != [(n.column, n.item) for n in lines]:
            self._build(lines)
        self._show(lines)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        key, line = event.key(), self.current
        if line is None or key in (Qt.Key.Key_PageUp, Qt.Key.Key_PageDown):
            event.ignore()  # on to the next slide
        elif key in (Qt.Key.Key_Up, Qt.Key.Key_Down):
            self._go_to(self._index + (1 if key == Qt.Key.Key_Down else -1))
        elif event.isAutoRepeat():
            return
        elif key in (Qt.Key.Key_Delete, Qt.Key.Key_Backspace):
            self.scored.emit(line.column, None)
        elif key in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            if line.is_proposed:
                self.scored.emit(line.column, line.value)
            self._go_to(self._index + 1)
        elif (value := key - Qt.Key.Key_0) in range(len(line.item.values)):
            self.scored.emit(line.column, value)
            self._go_to(self._index + 1)

    def focusInEvent(self, event: QFocusEvent) -> None:
        super().focusInEvent(event)
        self._show([each.line for each in self.rows])

    def focusOutEvent(self, event: QFocusEvent) -> None:
        super().focusOutEvent(event)
        self._show([each.line for each in self.rows])

    def _build(self, lines: list[Line]) -> None:
        self.rows, self._index = [Row(line) for line in lines], 0
        column = QVBoxLayout(holder := QWidget())
        column.setContentsMargins(0, 0, 2, 0)
        column.setSpacing(2)
        for index, each in enumerate(self.rows):
            each.pressed.connect(lambda index=index: self._go_to(index))
            each.chosen.connect(lambda value, index=index: self._choose(index, value))
            each.followed.connect(lambda link, each=each: self.followed.emit(each.line, link))
            column.addWidget(each)
        column.addStretch()
        self.setWidget(holder)

    def _show(self, lines: list[Line]) -> None:
        for index, (each, line) in enumerate(zip(self.rows, lines, strict=True)):
            each.show_line(line, is_current=index == self._index and self.hasFocus())
        self.current_changed.emit()

    def _choose(self, index: int, value: int) -> None:
        self.scored.emit(self.rows[index].line.column, value)
        self._go_to(index)

    def _go_to(self, index: int) -> None:
        self._index = min(max(index, 0), len(self.rows) - 1)
        self.setFocus()
        self.ensureWidgetVisible(self.rows[self._index], 0, 10)
        self._show([each.line for each in self.rows])


def _links(line: Line) -> list[str]:
    rule, share = line.item.rule, line.proposal.share
    links = [SHOW] * bool(share and share.behind) + [JUDGE] * bool(share and share.waiting)
    return links + [AUDIT, DRAW] * bool(rule and rule.of == IFTA)
