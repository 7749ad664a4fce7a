"""The outcome of a comparison: what the follow-up shows, and the metrics beside two baselines."""

from typing import Any

import qt

from ShuffleMixerCore.growth.figures import Figures

from .GrowthComparison import OUTCOMES
from .GrowthPrediction import Prediction
from .GrowthResultView import marks, sentence, showWarnings
from .GrowthViews import showComparison

_RIVALS = {"model": "Model", "no growth": "No growth", "dilation": "Dilation"}
_METRICS = {
    "dice": "Dice, whole lesion",
    "hd95_mm": "HD95 (mm), whole lesion",
    "doc": "Doc, new region",
    "precision": "Precision, new region",
    "recall": "Recall, new region",
    "jaccard": "Jaccard, new region",
}


class ComparisonView:
    def __init__(self, ui: Any) -> None:
        self._ui = ui
        self._prediction: Prediction | None = None
        table = ui.metricsTable
        table.rowCount, table.columnCount = len(_METRICS), len(_RIVALS)
        table.setHorizontalHeaderLabels(list(_RIVALS.values()))
        table.setVerticalHeaderLabels(list(_METRICS.values()))
        table.horizontalHeader().setSectionResizeMode(qt.QHeaderView.Stretch)
        table.verticalHeader().setDefaultSectionSize(table.fontMetrics().height() + 6)
        ui.legendLabel.text = " &nbsp; ".join(
            f'<span style="background: rgb{color}; color: black">&nbsp;{name}&nbsp;</span>'
            for name, color in OUTCOMES.values()
        )
        ui.showComparisonButton.connect("clicked()", self._onShow)

    def show(self, prediction: Prediction | None) -> None:
        ui, self._prediction = self._ui, prediction
        comparison = prediction.comparison if prediction else None
        ui.compareSection.visible = prediction is not None
        ui.outcome.visible = comparison is not None
        if comparison is None:
            return
        record = comparison.record
        figures = Figures.of(record.baselineMl, record.followUpMl)
        ui.outcomeLabel.text = (
            f"The whole {record.scenario} scenario against {record.followUpTitle}. "
            f"{sentence(record.caveat)}\nReal change: {figures.describe()}, {marks(figures)}."
        )
        showWarnings(ui.compareWarningsLabel, record.warnings)
        table = ui.metricsTable
        for row, metric in enumerate(_METRICS):
            for column, rival in enumerate(_RIVALS):
                value, digits = record.metrics[rival][metric], 1 if metric == "hd95_mm" else 2
                cell = qt.QTableWidgetItem("undefined" if value is None else f"{value:.{digits}f}")
                cell.setTextAlignment(qt.Qt.AlignRight | qt.Qt.AlignVCenter)
                table.setItem(row, column, cell)
        rows = table.verticalHeader().length()
        table.setFixedHeight(table.horizontalHeader().sizeHint.height() + rows + 2 * table.frameWidth)

    def _onShow(self) -> None:
        if self._prediction is not None:
            showComparison(self._prediction)
