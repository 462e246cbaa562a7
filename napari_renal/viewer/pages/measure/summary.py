"""The Slide tab: the slide's figures, its heat maps, and the regions that they refer to."""

import numpy as np
from qtpy.QtCore import Signal
from qtpy.QtGui import QColor
from qtpy.QtWidgets import QCheckBox, QHeaderView, QInputDialog, QTreeWidget, QTreeWidgetItem

from napari_renal import measure
from napari_renal.measure import SlideMeasurements
from napari_renal.measure.columns import FIBROSIS, INFILTRATION
from napari_renal.measure.cortex import DLRS_RULE, EVERY_PIECE, HUMAN_RADIUS_UM
from napari_renal.measure.groups import figure_groups
from napari_renal.measure.injury import SCALE_TOP_PERCENT, HeatMap
from napari_renal.measure.survey import AUDIT, MODEL
from napari_renal.measure.wording import BACKING_WORDS, Headline, headlines, sentence
from napari_renal.study.classes import FOOT_PROCESS_ROI, SLIT_DIAPHRAGM
from napari_renal.viewer.commands import COMMANDS
from napari_renal.viewer.desk import Desk
from napari_renal.viewer.messenger import Messenger
from napari_renal.viewer.pages.measure.trust import TrustButtons
from napari_renal.viewer.pages.page import Page
from napari_renal.viewer.tasks import TaskRunner
from napari_renal.viewer.widgets import label, tooltip

CORTEX = "cortex_area_mm2"
_MAPS = {CORTEX: "Cortex", FIBROSIS: "Interstitium", INFILTRATION: "Infiltration"}
_HINT = "Click a figure to see what it rests on."
_RULES = (
    "What the model maps, or else all the tissue",
    "Tissue near glomeruli, by a radius from this study",
    "Tissue near glomeruli, by a radius that I enter",
    "DLRS's rule: near glomeruli, in the three largest pieces",
)


class SummaryTab(Page):
    settings_changed = Signal()

    def __init__(self, desk: Desk, tasks: TaskRunner, messenger: Messenger) -> None:
        super().__init__(desk, tasks, messenger)
        self._measured: SlideMeasurements | None = None
        self._heat_maps: dict[str, HeatMap] = {}
        self._shown: dict[str, HeatMap] = {}
        self.figures = QTreeWidget(columnCount=3, headerHidden=True, indentation=10)
        header = self.figures.header()
        header.setStretchLastSection(False)
        header.setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        header.setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        self.figures.itemClicked.connect(lambda item: item.setExpanded(not item.isExpanded()))
        self.figures.setExpandsOnDoubleClick(False)
        self.figures.setMinimumHeight(170)
        self.figures.currentItemChanged.connect(self._explain)
        self.detail, self.rule = label(_HINT), label()
        self.maps = {name: QCheckBox(title) for name, title in _MAPS.items()}
        for box in self.maps.values():
            box.toggled.connect(self._show_maps)
        self.scale = label()
        self.radius = self.button(
            "Cortex…",
            "What counts as cortex on every slide of the study. An object of the class Cortex, "
            "drawn on the Review page, overrides it.",
            self._choose_rule,
        )
        self.roi = self.button(
            "Correct the ROI",
            "Store the automatic ROI as objects that you can edit, in place of any stored ROI",
            self._store_roi,
        )
        self.add(self.figures, stretch=1)
        self.add(self.detail)
        self.add(*self.maps.values())
        self.add(self.scale)
        self.add(self.rule)
        self.trust = TrustButtons(self)
        self.add(self.trust.audit, self.trust.checks, self.radius, self.roi)

    def show_measurements(
        self, measured: SlideMeasurements | None, heat_maps: dict[str, HeatMap]
    ) -> None:
        self._measured, self._heat_maps = measured, heat_maps
        self._show_maps()
        if measured is None:
            return
        self._list_figures(measured)
        has_slit = SLIT_DIAPHRAGM in measured.survey.class_names
        for name, box in self.maps.items():
            reason = measured.figures[name].reason
            box.setEnabled(name in heat_maps)
            box.setVisible(not has_slit)
            box.setToolTip(tooltip(sentence(reason) if reason else "Show it as a heat map"))
        self.radius.setVisible(not has_slit)
        self.roi.setVisible(has_slit)
        self.trust.follow(measured)
        name, region = ("ROI", measured.roi) if has_slit else ("Cortex", measured.cortex)
        self.rule.setText(f"{name}: {region.rule or region.withheld}.")

    def _list_figures(self, measured: SlideMeasurements) -> None:
        tree = self.figures
        groups = [tree.topLevelItem(index) for index in range(tree.topLevelItemCount())]
        opened = {group.text(0) for group in groups if group.isExpanded()}
        scroll = tree.verticalScrollBar().value()
        bold = tree.font()
        bold.setBold(True)
        tree.clear()
        for line in headlines(measured):
            row = _add_row(tree, line)
            if line.backing == AUDIT:  # its interval belongs beside it
                QTreeWidgetItem(row, [sentence(line.detail)]).setFirstColumnSpanned(True)
                row.setExpanded(True)
        for title, lines in figure_groups(measured).items():
            group = QTreeWidgetItem(tree, [title])
            group.setFont(0, bold)
            group.setFirstColumnSpanned(True)
            for line in lines:
                _add_row(group, line)
            group.setExpanded(title in opened)
        tree.doItemsLayout()
        tree.verticalScrollBar().setValue(scroll)

    def _explain(self, item: QTreeWidgetItem | None) -> None:
        self.detail.setText(item.whatsThis(0) if item else _HINT)

    def _show_maps(self) -> None:
        wanted = {name: m for name, m in self._heat_maps.items() if self.maps[name].isChecked()}
        for name in self._shown.keys() - wanted.keys():
            if self.desk.stage is not None:
                self.desk.stage.remove_map(self._shown[name].title)
        for name, heat in wanted.items():
            if self._shown.get(name) is not heat:
                self.desk.require_stage().add_map(
                    heat.title,
                    heat.percent.astype(np.float32),
                    heat.region,
                    colormap="bop blue" if name == CORTEX else "viridis",
                    contrast_limits=(0, SCALE_TOP_PERCENT.get(name, 100)),
                    opacity=0.35 if name == CORTEX else 0.75,
                )
        self._shown = wanted
        scales = [
            f"{_MAPS[name]} runs from 0 (violet) to {top} % (yellow)."
            for name, top in SCALE_TOP_PERCENT.items()
            if name in wanted
        ]
        hint = f"Key {COMMANDS['Hide objects'].key_names[0]} hides the outlines."
        self.scale.setText(" ".join([*scales, hint]))
        self.scale.setVisible(bool(scales))

    def _choose_rule(self) -> None:
        study, radius = self.desk.study, None
        asked = "Where none is drawn, the cortex is:"
        choice, agreed = QInputDialog.getItem(self, "Cortex", asked, _RULES, 0, False)
        if agreed and choice == _RULES[2]:
            current = measure.cortex_radius(study)
            start = current.um if current else HUMAN_RADIUS_UM
            um, agreed = QInputDialog.getDouble(self, "Cortex", "Radius in µm:", start, 1, 1e5, 2)
            radius = measure.CortexRadius(um, "entered by the user")

        def save() -> None:
            if choice != _RULES[3]:
                own = measure.estimate_cortex_radius(study) if choice == _RULES[1] else radius
                measure.set_cortex_radius(study, own)
            measure.set_cortex_method(study, DLRS_RULE if choice == _RULES[3] else EVERY_PIECE)

        if agreed:
            self.tasks.run(
                save,
                description="Setting the cortex",
                on_result=lambda _: self.settings_changed.emit(),
                can_cancel=False,
            )

    def _store_roi(self) -> None:
        desk, store = self.desk, self.desk.require_stage().session.store

        def hand_over(_: object) -> None:
            if desk.store is store:
                desk.refresh()
                desk.options.class_name = FOOT_PROCESS_ROI
                desk.page_requested.emit("Review")
                self.messenger.say(
                    "The ROI is stored. Correct it with the brush; Undo takes it back."
                )

        self.tasks.run(
            lambda: measure.store_proposed_roi(store),
            description="Proposing the ROI",
            on_result=hand_over,
            can_cancel=False,
        )


def _add_row(parent: QTreeWidget | QTreeWidgetItem, line: Headline) -> QTreeWidgetItem:
    item = QTreeWidgetItem(parent, [line.title, line.value or "–", line.backing or ""])
    backing = [BACKING_WORDS[line.backing]] if line.backing else []
    why = " ".join(sentence(part.removesuffix(".")) for part in (*backing, line.detail) if part)
    item.setWhatsThis(0, why)
    for column in range(3):
        item.setToolTip(column, tooltip(f"{line.title}\n{why}"))
    if line.backing == MODEL:
        item.setForeground(2, QColor("gray"))
    return item
