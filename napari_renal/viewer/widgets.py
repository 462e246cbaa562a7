"""Small parts that every page uses."""

from __future__ import annotations

import html
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

import numpy as np
from qtpy.QtCore import Qt, QTimer
from qtpy.QtGui import QColor, QIcon, QImage, QKeyEvent, QPixmap, QShowEvent
from qtpy.QtWidgets import (
    QAbstractSpinBox,
    QComboBox,
    QHBoxLayout,
    QLabel,
    QLayout,
    QLineEdit,
    QPushButton,
    QSizePolicy,
    QVBoxLayout,
    QWidget,
)

from napari_renal.viewer.commands import COMMANDS

if TYPE_CHECKING:
    from napari_renal.viewer.workspace import Workspace


class Page(QWidget):
    """A page of the dock. It is built when first shown, and refreshed only while it is visible."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self.workspace = workspace
        self.column = QVBoxLayout(self)
        self.column.setContentsMargins(2, 6, 2, 2)
        self.column.setSpacing(4)
        self._refresh_timer = QTimer(self, singleShot=True, interval=0)
        self._refresh_timer.timeout.connect(self._refresh_if_visible)
        workspace.study_changed.connect(self.refresh_soon)
        workspace.slide_changed.connect(self.refresh_soon)

    def refresh(self) -> None:
        """Bring the widgets up to date. Connect further signals to `refresh_soon`."""

    def refresh_soon(self) -> None:
        self._refresh_timer.start()

    def showEvent(self, event: QShowEvent) -> None:
        super().showEvent(event)
        self.refresh_soon()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        is_enter = event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter)
        if is_enter and isinstance(self.focusWidget(), QLineEdit | QAbstractSpinBox):
            self.setFocus()  # it ends the typing; passed on, it would accept the selected object
        else:
            super().keyPressEvent(event)

    def add(self, *parts: QWidget | QLayout, stretch: int = 0) -> None:
        """Add a row to the page."""
        self.column.addLayout(row(*parts), stretch)

    def button(self, text: str, tip: str, action: Callable[[], object]) -> QPushButton:
        """A button whose RenalErrors are shown as messages. It leaves the keys to the slide."""
        button = QPushButton(text.replace("&", "&&"))
        button.setToolTip(tooltip(tip))
        button.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        guarded = self.workspace.messages()(action)
        button.clicked.connect(lambda: guarded())
        return button

    def command_button(self, name: str, text: str | None = None) -> QPushButton:
        """The button for a command, which names its key."""
        command, workspace = COMMANDS[name], self.workspace
        tip = f"{command.help} Key: {' or '.join(command.key_names)}"
        text = text or f"{name}  {command.key_names[0]}"
        button = self.button(text, tip, lambda: command.run(workspace))
        button.setObjectName(name)
        return button

    def _refresh_if_visible(self) -> None:
        if self.isVisible():
            with self.workspace.messages():
                self.refresh()


def row(*parts: QWidget | QLayout) -> QHBoxLayout:
    layout = QHBoxLayout()
    layout.setSpacing(4)
    for part in parts:
        if isinstance(part, QLayout):
            layout.addLayout(part)
        else:
            layout.addWidget(part)
    return layout


def label(text: str = "", *, bold: bool = False) -> QLabel:
    """A label that wraps, never widens the dock, and never reads a user's text as markup."""
    widget = QLabel()
    widget.setTextFormat(Qt.TextFormat.PlainText)
    widget.setText(text)
    widget.setWordWrap(True)
    widget.setMinimumWidth(1)
    if bold:
        widget.setStyleSheet("font-weight: bold")
    return widget


def combo(tip: str, choices: Iterable[str] = ()) -> QComboBox:
    """A drop-down list that long entries do not widen, and that keeps no keys after a click."""
    widget = QComboBox()
    widget.addItems(list(choices))
    widget.setToolTip(tooltip(tip))
    widget.setFocusPolicy(Qt.FocusPolicy.TabFocus)
    widget.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
    widget.setMinimumContentsLength(6)
    widget.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
    return widget


def tooltip(text: str) -> str:
    """Plain text as markup, which Qt wraps."""
    return f"<p>{html.escape(text).replace(chr(10), '<br>')}</p>"


def pixmap(rgb: np.ndarray) -> QPixmap:
    height, width = rgb.shape[:2]
    data = rgb.tobytes()
    image = QImage(data, width, height, 3 * width, QImage.Format.Format_RGB888)
    return QPixmap.fromImage(image.copy())


def swatch(color: str) -> QIcon:
    square = QPixmap(12, 12)
    square.fill(QColor(color))
    return QIcon(square)
