"""The picture of a run's loss. It needs no node, so it outlasts the scene."""

from itertools import pairwise
from typing import Any

import qt

from ShuffleMixerCore.training.kept.runs import RunState

_WIDTH, _HEIGHT, _LEFT, _TOP, _BOTTOM, _RIGHT = 380, 150, 40, 20, 22, 8
_COLORS = {"training loss": "#3b82c4", "held-out loss": "#e08a1e"}


def curveOf(run: RunState, textColor: Any) -> Any:
    """The time axis spans the whole run. The run has at least one row in its log."""
    picture = qt.QPixmap(_WIDTH, _HEIGHT)
    picture.fill(qt.QColor(0, 0, 0, 0))
    seconds = max(60 * run.minutes, run.seconds)
    highest = max(1e-6, *(loss for _, loss in (*run.loss, *run.validation_loss)))
    right, bottom = _WIDTH - _RIGHT, _HEIGHT - _BOTTOM

    def at(time: float, loss: float) -> tuple[int, int]:
        return round(_LEFT + time / seconds * (right - _LEFT)), round(
            bottom - loss / highest * (bottom - _TOP)
        )

    painter = qt.QPainter(picture)
    painter.setRenderHint(qt.QPainter.Antialiasing, True)
    painter.setPen(textColor)
    painter.drawLine(_LEFT, _TOP, _LEFT, bottom)
    painter.drawLine(_LEFT, bottom, right, bottom)
    painter.drawText(2, _TOP + 5, f"{highest:.2f}")
    painter.drawText(_LEFT - 14, bottom + 4, "0")
    painter.drawText(right - 60, _HEIGHT - 4, f"{run.minutes:g} min")
    for index, ((name, color), curve) in enumerate(
        zip(_COLORS.items(), (run.loss, run.validation_loss), strict=True)
    ):
        painter.setPen(qt.QColor(color))
        painter.drawText(_LEFT + 20 + 130 * index, 14, name)
        for start, end in pairwise(curve):
            painter.drawLine(*at(*start), *at(*end))
    painter.end()
    return picture
