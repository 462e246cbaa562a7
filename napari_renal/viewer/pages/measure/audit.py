"""The audit's window: one point at a time on the bare tissue, and one key for each answer."""

from collections.abc import Callable
from functools import partial

from qtpy.QtCore import QPointF, QRectF, Qt
from qtpy.QtGui import (
    QColor,
    QKeyEvent,
    QKeySequence,
    QPainter,
    QPaintEvent,
    QPen,
    QPixmap,
    QWheelEvent,
)
from qtpy.QtWidgets import QDialog, QMessageBox, QPushButton, QVBoxLayout, QWidget

from napari_renal.errors import RenalError
from napari_renal.measure.audit import SKIPPED, Audit, Estimate, begin_audit
from napari_renal.measure.audit.questions import SCARRED
from napari_renal.measure.wording import sentence
from napari_renal.report.pictures import Picture
from napari_renal.slides import Region
from napari_renal.study.audits import Point
from napari_renal.viewer.editing.session import Session
from napari_renal.viewer.pages.page import Page
from napari_renal.viewer.widgets import label, pixmap, row

_SIDE_PX = 560
_FIELD_UM, _SCAR_FIELD_UM = 180, 700
_ZOOM_STEP, _ZOOM_RANGE = 1.5, (0.2, 12.0)
_ACCENT = QColor("#0072B2")


def open_audit(page: Page, question: str) -> None:
    desk = page.desk
    session = desk.require_stage().session

    def show(audit: Audit) -> None:
        if desk.session is session:
            dialog = AuditDialog(session, audit, page)
            dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
            dialog.finished.connect(lambda: desk.refresh())
            dialog.open()

    page.tasks.run(
        lambda: begin_audit(session.study, session.store, question),
        description="Drawing points",
        on_result=show,
        can_cancel=False,
    )


class AuditDialog(QDialog):
    def __init__(self, session: Session, audit: Audit, parent: QWidget) -> None:
        super().__init__(parent)
        question = audit.question
        self.setWindowTitle(f"Audit of {session.name}")
        self._session, self._audit = session, audit
        size = session.store.pixel_size
        field_um = _SCAR_FIELD_UM if question is SCARRED else _FIELD_UM
        self._field_px, self._zoom = field_um / (size.mean_um if size else 0.5), 1.0
        self.point: Point | None = None
        self.field, self.bar = _Field(), _IntervalBar()
        self.figure, self.note = label(bold=True), label()
        answers = [question.no, question.yes, *question.answers[2:]]
        actions: dict[str, tuple[str, Callable[[], object]]] = {
            **{answer[0]: (answer, partial(self._answer, answer)) for answer in answers},
            "Space": ("Skip", partial(self._answer, SKIPPED)),
            "Backspace": ("Undo", self._undo),
        }
        self._keys = {getattr(Qt.Key, f"Key_{key}"): act for key, (_, act) in actions.items()}
        side = QVBoxLayout()
        side.addWidget(label(question.prompt, bold=True))
        side.addWidget(label(question.guidance))
        for key, (text, action) in actions.items():
            side.addWidget(_button(f"{text}   {key}", action))
        side.addWidget(
            label("Scroll, or press + and −, to zoom. A skipped point widens the interval.")
        )
        side.addStretch(1)
        for widget in (label(question.title), self.figure, self.bar, self.note):
            side.addWidget(widget)
        side.addLayout(row(_button("Discard…", self._discard), _button("Stop   Esc", self.accept)))
        panel = QWidget()
        panel.setFixedWidth(270)
        panel.setLayout(side)
        self.setLayout(row(self.field, panel))
        self.setFocus()
        self._advance()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        key = event.key()
        if key in (Qt.Key.Key_Plus, Qt.Key.Key_Equal, Qt.Key.Key_Minus):
            self._zoom_by(-1 if key == Qt.Key.Key_Minus else 1)
        elif event.matches(QKeySequence.StandardKey.Undo):
            self._undo()
        elif key == Qt.Key.Key_Escape:
            self.accept()
        elif key in self._keys and not event.isAutoRepeat():  # a held key has seen no point
            self._keys[key]()

    def wheelEvent(self, event: QWheelEvent) -> None:
        self._zoom_by(event.angleDelta().y() / 120)

    def _answer(self, answer: str) -> None:
        if self.point:
            self._save(partial(self._audit.record, {self.point: answer}))

    def _undo(self) -> None:
        self._save(self._audit.undo)

    def _discard(self) -> None:
        asked = "Delete this audit and all its answers? The outlines then give the figure again."
        if QMessageBox.question(self, "Discard the audit", asked) == QMessageBox.StandardButton.Yes:
            self._save(partial(self._session.store.audits.discard, self._audit.question.name))
            self.accept()

    def _save(self, change: Callable[[], object]) -> None:
        try:
            change()
        except RenalError as error:
            self.note.setText(str(error))
        else:
            self._advance()

    def _advance(self) -> None:
        self.point = next(iter(self._audit.waiting()), None)
        outcome = self._audit.outcome()
        found = outcome.estimate
        self.figure.setText(
            f"{found.percent:.0f} % (95 % interval {found.low:.0f} to {found.high:.0f} %)"
            if found
            else "No figure yet"
        )
        standing = f"it is not used yet, as {outcome.unfinished}" if outcome.unfinished else None
        self.note.setText(
            f"{outcome.points}. {sentence(standing or 'it is saved; stop when you like')}"
        )
        self.bar.show_estimate(found)
        self._show_point()

    def _zoom_by(self, steps: float) -> None:
        least, most = _ZOOM_RANGE
        self._zoom = min(max(self._zoom / _ZOOM_STEP**steps, least), most)
        self._show_point()

    def _show_point(self) -> None:
        if self.point is None:
            self.field.show_tissue(QPixmap(), None)
            return
        side = self._field_px * self._zoom
        region = Region(self.point[0] - side / 2, self.point[1] - side / 2, side, side)
        picture = Picture.read(
            self._session.slide, region, round(_SIDE_PX * self.devicePixelRatioF())
        )
        self.field.show_tissue(
            pixmap(picture.rgb), picture.scale_bar(self._session.store.pixel_size)
        )


class _Field(QWidget):
    """The point is in the middle, in the gap of a cross, so that nothing covers it."""

    def __init__(self) -> None:
        super().__init__()
        self.setFixedSize(_SIDE_PX, _SIDE_PX)
        self._tissue = QPixmap()
        self._bar: tuple[str, float] | None = None

    def show_tissue(self, tissue: QPixmap, scale_bar: tuple[str, float] | None) -> None:
        self._tissue, self._bar = tissue, scale_bar
        self.update()

    def paintEvent(self, _: QPaintEvent) -> None:
        with QPainter(self) as painter:
            if self._tissue.isNull():
                painter.drawText(self.rect(), Qt.AlignmentFlag.AlignCenter, "No point is left.")
                return
            painter.drawPixmap(self.rect(), self._tissue)
            middle = QRectF(self.rect()).center()
            for color, width in (("black", 4), ("#00FF60", 2)):
                painter.setPen(QPen(QColor(color), width))
                for arm in (QPointF(1, 0), QPointF(-1, 0), QPointF(0, 1), QPointF(0, -1)):
                    painter.drawLine(middle + arm * 6, middle + arm * 26)
            if self._bar:
                text, percent = self._bar
                box = QRectF(8, _SIDE_PX - 30, _SIDE_PX * percent / 100, 22)
                painter.fillRect(box, QColor(255, 255, 255, 200))
                painter.setPen(QPen(QColor("black"), 2))
                painter.drawLine(box.bottomLeft(), box.bottomRight())
                painter.drawText(box, Qt.AlignmentFlag.AlignCenter, text)


class _IntervalBar(QWidget):
    """From 0 to 100 %."""

    def __init__(self) -> None:
        super().__init__()
        self.setFixedHeight(14)
        self._estimate: Estimate | None = None

    def show_estimate(self, estimate: Estimate | None) -> None:
        self._estimate = estimate
        self.update()

    def paintEvent(self, _: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), QColor(128, 128, 128, 80))
            if found := self._estimate:
                step, height = self.width() / 100, self.height()
                painter.fillRect(
                    QRectF(found.low * step, 0, 2 * found.margin * step, height), _ACCENT
                )
                painter.fillRect(QRectF(found.percent * step - 1, 0, 2, height), QColor("white"))


def _button(text: str, action: Callable[[], object]) -> QPushButton:
    button = QPushButton(text, autoDefault=False)
    button.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    button.clicked.connect(lambda: action())
    return button
