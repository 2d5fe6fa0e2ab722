"""The README's chart, as SVG. Its colours suit a light page and a dark one alike."""

from collections.abc import Iterator
from typing import Any, NamedTuple
from xml.sax.saxutils import escape

from benchmarks.compare import OURS

_OUR_COLOUR, _PEER_COLOUR, _INK = "#2f81f7", "#9aa3ad", "#747e89"
_LABELS, _PANEL, _LONGEST_BAR = 170, 290, 220
_TOP, _ROW, _GAP = 52, 20, 8


class _Bar(NamedTuple):
    chip: str
    back_end: str
    y: int
    figures: dict[str, float]


def draw(reports: list[dict[str, Any]]) -> str:
    """A bar for each back end on each chip, as a share of the vendor's figure."""
    bars, y = [], _TOP
    for report in reports:
        for back_end, figures in reversed(list(report["summaries"].items())[1:]):
            bars.append(_Bar(report["chip"], back_end, y, figures))
            y += _ROW
        y += _GAP
    panels = {"Executed instructions": [bar.figures["cost"] for bar in bars]}
    if all("speedup" in bar.figures for bar in bars):
        panels["Compile time"] = [1 / bar.figures["speedup"] for bar in bars]

    width, height = _LABELS + _PANEL * len(panels), y + 42
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" role="img" fill="{_INK}" font-size="13" '
        'font-family="system-ui, Helvetica, Arial, sans-serif">',
        f"<title>{' and '.join(panels).capitalize()}, relative to NVRTC and LLVM</title>",
    ]
    for bar in bars:
        if bar.back_end == OURS:
            parts.append(_text(4, bar.y + 12, bar.chip, 'font-weight="600"'))
        parts.append(_text(_LABELS - 8, bar.y + 12, bar.back_end, 'text-anchor="end"'))
    for number, (title, values) in enumerate(panels.items()):
        parts.extend(_panel(_LABELS + number * _PANEL, title, bars, values))
    parts.append(_text(4, y + 16, "Shorter is better. The vendor's compiler is NVRTC or LLVM."))
    parts.append(_text(4, y + 34, "An instruction count is not a measured GPU time."))
    return "\n".join([*parts, "</svg>\n"])


def _panel(left: int, title: str, bars: list[_Bar], values: list[float]) -> Iterator[str]:
    scale = _LONGEST_BAR / max(1, *values)
    vendor = round(left + scale)
    yield _text(left, 18, title, 'font-size="15" font-weight="600"')
    yield _text(vendor, _TOP - 12, "vendor = 1", 'text-anchor="middle" font-size="12"')
    for bar, value in zip(bars, values, strict=True):
        colour = _OUR_COLOUR if bar.back_end == OURS else _PEER_COLOUR
        length = round(value * scale)
        yield f'<rect x="{left}" y="{bar.y}" width="{length}" height="16" rx="2" fill="{colour}"/>'
        ink = "#fff" if bar.back_end == OURS else "#1f2328"
        yield _text(left + 6, bar.y + 12, f"{value:.2f}", f'fill="{ink}" font-weight="600"')
    bottom = bars[-1].y + _ROW
    yield f'<path d="M{vendor} {_TOP - 7}V{bottom}" stroke="{_INK}" stroke-dasharray="4 3"/>'


def _text(x: int, y: int, words: str, attributes: str = "") -> str:
    return f'<text x="{x}" y="{y}" {attributes}>{escape(words)}</text>'
