"""The fonts of a PDF: DejaVu Sans from matplotlib, and the system's own for the scripts that it lacks."""

import re
from functools import cache
from pathlib import Path

import matplotlib
from matplotlib.ft2font import FT2Font

_FOLDER = Path(matplotlib.get_data_path(), "fonts", "ttf")
REGULAR, BOLD = _FOLDER / "DejaVuSans.ttf", _FOLDER / "DejaVuSans-Bold.ttf"
# Plain text fonts of Windows, macOS and Linux. Others may be decorative, or draw a box for every character.
_SYSTEM_FONTS = re.compile(
    r"msyh|msjh|YuGothR|malgun|Nirmala|LeelawUI|ebrima|Arial Unicode"
    r"|NotoSans\w*-Regular|DroidSansFallback\w*|wqy-\w+",
    re.IGNORECASE,
)


def system_font_with(character: str) -> Path | None:
    return next((path for path in _system_fonts() if FT2Font(str(path)).get_char_index(ord(character))), None)


@cache
def _system_fonts() -> list[Path]:
    from matplotlib.font_manager import findSystemFonts  # its first import scans every font

    return sorted(path for path in map(Path, findSystemFonts()) if _SYSTEM_FONTS.fullmatch(path.stem))
