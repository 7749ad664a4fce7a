"""An A4 report that is filled from the top: facts, warnings, pictures, tables and the model."""

import unicodedata
from collections.abc import Sequence
from datetime import date
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from fpdf import FPDF, FontFace

from ShuffleMixerCore import __version__
from ShuffleMixerCore.models.card import RESEARCH_ONLY, ModelCard
from ShuffleMixerCore.reporting.pdf import fonts
from ShuffleMixerCore.reporting.pdf.pictures import Color, Picture
from ShuffleMixerCore.runtime.files import replacing

_INK, _GRAY, _ACCENT, _RULE = (25, 30, 38), (95, 102, 112), (22, 74, 120), (208, 214, 222)
_PALE, _AMBER, _RED, _WHITE = (238, 242, 247), (255, 245, 222), (170, 40, 30), (255, 255, 255)
_MARGIN_MM, _GAP_MM, _LINE_MM, _FACT_MM = 14, 2, 3.8, 26
_PICTURES_IN_A_ROW = 3
_MAX_CELL_CHARACTERS = 200
_MAX_DICE_SCORES = 20
_ONLY_NAMES = "It names the structures. It is not known to have drawn them, so what follows may not apply."
_PAGE_COUNT = "\x01\x01"  # fpdf2 replaces it in any text, so it must be what no user's text can hold
_SHAPED_SCRIPTS = (range(0x0590, 0x1B00), range(0xFB1D, 0xFF00))  # from Hebrew and Arabic to Southeast Asia's


class Column(NamedTuple):
    """`width` is relative to the other columns."""

    title: str
    width: float
    is_figure: bool = True


class Row(NamedTuple):
    """`color` is shown before the first cell. A `detail` row belongs to the one above it."""

    cells: Sequence[str]
    color: Color | None = None
    bold: bool = False
    detail: bool = False


class Document(FPDF):
    """Any text is shown as it is. A character that no font has is spelled out, as <U+809D>."""

    def __init__(self, title: str) -> None:
        super().__init__(format="A4")
        self._fallbacks: list[Path] = []
        self._spelled_out = False
        self.add_font("text", "", fonts.REGULAR)
        self.add_font("text", "B", fonts.BOLD)
        self._characters = set(self.fonts["text"].cmap) & set(self.fonts["textB"].cmap)  # type: ignore[union-attr]
        self.set_title(title)
        self.set_creator(f"ShuffleMixer {__version__}")
        self.alias_nb_pages(_PAGE_COUNT)
        self.set_margins(_MARGIN_MM, 11)
        self.set_auto_page_break(True, 14)
        self.c_margin = 0
        self.add_page()

    def header(self) -> None:
        self._style(15 if self.page == 1 else 9, _ACCENT, bold=True)
        height = 8 if self.page == 1 else 5
        self.cell(self.epw / 1.5, height, self.title or "")
        self._style(9, _RED, bold=True)
        self.cell(0, height, "Research use only", align="R", new_x="LMARGIN", new_y="NEXT")
        self.set_draw_color(_ACCENT)
        self.set_line_width(0.4)
        self.line(self.l_margin, self.y, self.w - self.r_margin, self.y)
        self.ln(_GAP_MM)

    def footer(self) -> None:
        self.set_y(-12)
        self._style(7, _GRAY)
        self.cell(
            self.epw - 18, 4, f"{RESEARCH_ONLY} Written by ShuffleMixer {__version__} on {date.today()}."
        )
        self.cell(18, 4, f"Page {self.page} of {_PAGE_COUNT}")

    def heading(self, text: str) -> None:
        if self.will_page_break(22):
            self.add_page()
        self.ln(_GAP_MM)
        self._style(10, _ACCENT, bold=True)
        self._lines(text, 5.5)

    def note(self, text: str) -> None:
        """A paragraph in small print."""
        self.ln(1)
        self._style(6.8, _GRAY)
        self._lines(text, 3.1)

    def facts(self, facts: Sequence[tuple[str, str]]) -> None:
        """Short headings, each beside its text."""
        for heading, text in facts:
            self._style(7.5, _GRAY)
            self.cell(_FACT_MM, _LINE_MM, self._legible(heading))
            self._style(7.5)
            self._lines(text, _LINE_MM)

    def warnings(self, warnings: Sequence[str]) -> None:
        if warnings:
            self.heading("Warnings")
        for warning in warnings:
            self._style(7.5)
            self.set_fill_color(_AMBER)
            self._lines(warning, _LINE_MM, fill=True, padding=(0.6, 1.5))
            self.ln(0.6)

    def pictures(self, pictures: Sequence[Picture]) -> None:
        size = (self.epw - (_PICTURES_IN_A_ROW - 1) * _GAP_MM) / _PICTURES_IN_A_ROW
        for first in range(0, len(pictures), _PICTURES_IN_A_ROW):
            if self.will_page_break(size + 12):
                self.add_page()
            top = bottom = self.y + _GAP_MM
            for index, picture in enumerate(pictures[first : first + _PICTURES_IN_A_ROW]):
                left = self.l_margin + index * (size + _GAP_MM)
                self._picture(picture, left, top, size)
                self.set_xy(left, top + size + 0.5)
                self._style(7, _GRAY)
                self._lines(_shortened(picture.caption, 110), 3.2, width=size)
                bottom = max(bottom, self.y)
            self.set_y(bottom)

    def rows(self, columns: Sequence[Column], rows: Sequence[Row]) -> None:
        """A table. Its titles are repeated on each page, and a long cell wraps."""
        padding = 0.75 if len(rows) <= 45 else 0.2
        self._style(7.5 if len(rows) <= 45 else 6.8)
        self.set_draw_color(_RULE)
        self.set_fill_color(_WHITE)
        self.set_line_width(0.1)
        with self.table(
            col_widths=(2, *(column.width for column in columns)),
            text_align=("L", *("R" if column.is_figure else "L" for column in columns)),
            borders_layout="HORIZONTAL_LINES",
            headings_style=FontFace(emphasis="B", size_pt=6.8, color=_ACCENT, fill_color=_PALE),
            line_height=3.1,
            padding=(padding, 0.7),
        ) as table:
            # A column of words is set off from the figures before it.
            indents = [0.7, *(0.7 if column.is_figure else 4 for column in columns[1:])]
            (titles := table.row()).cell("")
            for column, indent in zip(columns, indents, strict=True):
                titles.cell(self._legible(column.title), padding=(padding, 0.7, padding, indent))
            for cells, color, bold, detail in rows:
                row = table.row(
                    style=FontFace(emphasis="B" if bold else None, color=_GRAY if detail else _INK)
                )
                row.cell("■" if color else "", style=FontFace(color=color), padding=(padding, 0))
                for index, text in enumerate(cells):
                    indent = 4 if detail and not index else indents[index]
                    row.cell(
                        self._legible(_shortened(text, _MAX_CELL_CHARACTERS)),
                        padding=(padding, 0.7, padding, indent),
                    )

    def model(self, card: ModelCard, is_author: bool) -> None:
        """All on one page. `is_author` says that it is known to have made an outline."""
        omitted = {"Use", "Labeled by"} | (
            {"Dice"} if len(card.provenance.dice) > _MAX_DICE_SCORES else set()
        )
        facts = [] if is_author else [("Role", _ONLY_NAMES)]
        facts += [fact for fact in card.provenance.describe() if fact[0] not in omitted]
        self._style(7.5)
        lines = sum(
            self.get_string_width(self._legible(text)) // (self.epw - _FACT_MM - 5) + 1 for _, text in facts
        )
        if self.will_page_break(8 + lines * _LINE_MM):
            self.add_page()
        self.heading(f"Model: {card.title} ({card.name})")
        self.facts(facts)

    def save(self, path: Path) -> None:
        """Whole or not at all."""
        if self._spelled_out:
            self.note(
                "<U+...> stands for a character that no font on this computer has, by its Unicode number. "
                "To see it, install a Noto Sans font for its script and write the report again."
            )
        with replacing(path) as draft:
            draft.write_bytes(self.output())

    def _style(self, points: float, color: Color = _INK, bold: bool = False) -> None:
        self.set_font("text", "B" if bold else "", points)
        self.set_text_color(color)

    def _lines(self, text: str, height: float, width: float = 0, **settings: Any) -> None:
        self.multi_cell(
            width, height, self._legible(text), align="L", new_x="LMARGIN", new_y="NEXT", **settings
        )

    def _legible(self, text: str) -> str:
        return "".join(map(self._legible_character, " ".join(unicodedata.normalize("NFC", text).split())))

    def _legible_character(self, character: str) -> str:
        number = ord(character)
        if not self.text_shaping and any(number in script for script in _SHAPED_SCRIPTS):
            self.set_text_shaping(True, direction="ltr")  # only now, since it is several times slower
        if unicodedata.category(character) not in ("Cc", "Cs", "Co"):
            if number not in self._characters and (path := fonts.system_font_with(character)):
                self._fallbacks.append(path)
                self.add_font(path.stem, "", path)
                self.set_fallback_fonts([each.stem for each in self._fallbacks], exact_match=False)
                self._characters |= set(self.fonts[path.stem.lower()].cmap)  # type: ignore[union-attr]
            if number in self._characters:
                return character
        self._spelled_out = True
        return f"<U+{number:04X}>"

    def _picture(self, picture: Picture, left: float, top: float, size: float) -> None:
        self.image(picture.image, left, top, size, size)
        with self.rect_clip(left, top, size, size), self.local_context(stroke_join_style="ROUND"):
            for color, points in picture.outlines:
                self._stroke(points * size + (left, top), color, 0.25)
            ruler_mm = max(mm for mm in (0.1, 1, 5, 10, 20, 50, 100) if mm <= max(picture.size_mm / 4, 0.1))
            ruler = np.array([(0.04, 0.96), (0.04 + ruler_mm / picture.size_mm, 0.96)])
            for points in (*picture.lines, ruler):
                self._stroke(points * size + (left, top), (0, 0, 0), 0.45)
                self._stroke(points * size + (left, top), _WHITE, 0.22)
        self._tag(f"{ruler_mm:g} mm", left + 0.04 * size, top + 0.96 * size - 3.6, 6)
        middle, far = size / 2 - 1.5, size - 3.5
        places = ((0.5, middle), (far, middle), (middle, 0.5), (middle, far))
        for letter, (across, down) in zip(picture.sides, places, strict=True):
            self._tag(letter, left + across, top + down, 8, width=3)

    def _stroke(self, points: np.ndarray, color: Color, width: float) -> None:
        self.set_draw_color(color)
        self.set_line_width(width)
        self.polyline(points.tolist())

    def _tag(self, text: str, left: float, top: float, points: float, width: float | None = None) -> None:
        """White on black, so that it shows on bone too."""
        self._style(points, _WHITE, bold=True)
        self.set_fill_color(0)
        self.set_xy(left, top)
        self.cell(width, 3, text, align="C", fill=True)


def _shortened(text: str, length: int) -> str:
    """The middle is left out, since long names often differ only at their end."""
    return text if len(text) <= length else f"{text[: length // 2]}…{text[-length // 2 :]}"
