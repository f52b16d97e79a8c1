"""Draws panels of horizontal bars as SVG, each panel to its own scale."""

from collections.abc import Callable, Mapping
from html import escape

WIDTH = 720
MARGIN = 16
LABEL_WIDTH = 130
LONGEST_BAR = 500
LINE = 24


def _text(x: float, line: int, text: str, attributes: str = "") -> str:
    return f'<text x="{x:.0f}" y="{MARGIN + line * LINE + 14}"{attributes}>{escape(text)}</text>'


def _bar(line: int, name: str, share: float, label: str) -> list[str]:
    length = max(1, share * LONGEST_BAR)
    colour = "#336791" if name == "ces" else "#b4bcc4"
    return [
        _text(LABEL_WIDTH - 8, line, name, ' text-anchor="end"'),
        f'<rect x="{LABEL_WIDTH}" y="{MARGIN + line * LINE}" width="{length:.0f}" height="18"'
        f' fill="{colour}"/>',
        _text(LABEL_WIDTH + length + 6, line, label),
    ]


def draw(panels: Mapping[str, Mapping[str, float]], spell: Callable[[float], str]) -> str:
    elements = []
    line = 0
    for title, bars in panels.items():
        elements.append(_text(MARGIN, line, title, ' font-weight="bold"'))
        for name, value in bars.items():
            line += 1
            elements += _bar(line, name, value / max(bars.values()), spell(value))
        line += 2
    size = f'width="{WIDTH}" height="{2 * MARGIN + (line - 1) * LINE}"'
    font = 'font-family="sans-serif" font-size="13" fill="#1f2328"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} {font}>'
    return "\n".join([opening, f'<rect {size} fill="white"/>', *elements, "</svg>\n"])
