"""The fonts of a figure: Matplotlib's own, then installed ones for the scripts that those lack."""

import functools
import logging

from matplotlib import font_manager

_PREFERRED = (
    "STIXGeneral",
    "DejaVu Sans",
    "Noto Sans CJK JP",
    "Noto Serif CJK JP",
    "WenQuanYi Zen Hei",
    "Droid Sans Fallback",
    "Microsoft YaHei",
    "Yu Gothic",
    "Malgun Gothic",
    "Arial Unicode MS",
)


@functools.cache
def families() -> list[str]:
    """Each character is drawn in the first of these that has it."""
    installed = {font.name for font in font_manager.fontManager.ttflist}
    return [name for name in _PREFERRED if name in installed]


def check(text: str) -> None:
    """Says once, for a whole run, that some characters will be drawn as boxes."""
    if not all(_has(character) for character in text if character.isprintable()):
        _advise()


@functools.cache
def _has(character: str) -> bool:
    fonts = (font_manager.get_font(font_manager.findfont(name)) for name in families())
    return any(font.get_char_index(ord(character)) for font in fonts)


@functools.cache
def _advise() -> None:
    logging.getLogger(__name__).warning(
        "The figures show boxes for characters of a label that no font here has. For Chinese, "
        "Japanese or Korean, install Noto Sans CJK, delete Matplotlib's font cache, and redraw "
        "with mmw-jax plot."
    )
