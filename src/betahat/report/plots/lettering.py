"""Names from the data as plot text: never mathematics, never endless, and never an empty box."""

from functools import cache
from typing import TYPE_CHECKING

from betahat.core.wording import shortened

if TYPE_CHECKING:
    from matplotlib.text import Text

LONGEST_LABEL = 22
FONT = "DejaVu Sans"  # comes with Matplotlib


@cache
def _family_with(character: str) -> str | None:
    """An installed font that can draw the character."""
    if character.isascii():
        return FONT
    from matplotlib import font_manager

    for font in sorted(font_manager.fontManager.ttflist, key=lambda font: (font.name != FONT, font.name)):
        is_plain = (font.style, font.weight) == ("normal", 400) and not font.name.startswith("Last Resort")
        try:
            if is_plain and font_manager.get_font(font.fname).get_char_index(ord(character)):
                return font.name
        except (OSError, RuntimeError):  # listed, but since removed or unreadable
            continue
    return None


def label(name: object, most: int = LONGEST_LABEL) -> str:
    """A name cut to length, with escapes for the characters that cannot be drawn."""
    drawable = (c if _family_with(c) else c.encode("unicode_escape").decode() for c in shortened(name, most))
    return shortened("".join(drawable), most)


def literal(*texts: "Text") -> None:
    """Have Matplotlib's text objects show their characters as they are."""
    for text in texts:
        families = dict.fromkeys(filter(None, [FONT, *map(_family_with, text.get_text())]))
        text.set(parse_math=False, usetex=False, fontfamily=list(families))
