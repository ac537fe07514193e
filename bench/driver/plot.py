"""The ratios as an SVG: a line for each suite and thread count, and a dot for each case."""

import math
from html import escape
from itertools import cycle

from .analysis import Summary, rows_by_suite
from .report import thread_count, title
from .results import Results

WIDTH, LEFT, RIGHT, TOP, BOTTOM = 820, 160, 760, 80, 56
LINE_HEIGHT, SUITE_GAP = 16, 12
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7")  # told apart by colour-blind readers too


def _text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" {style}>{escape(words)}</text>'


def _upright(x: float, top: float, bottom: float, style: str) -> str:
    return f'<path d="M{x:.1f} {top:.1f}V{bottom:.1f}" {style}/>'


class Axis:
    """Logarithmic, between the powers of two that enclose the ratios."""

    def __init__(self, ratios: list[float]) -> None:
        self.low = math.floor(math.log2(min([0.5, *ratios])))
        self.high = math.ceil(math.log2(max([2, *ratios])))

    def x(self, ratio: float) -> float:
        return LEFT + (RIGHT - LEFT) * (math.log2(ratio) - self.low) / (self.high - self.low)

    def draw(self, bottom: float) -> list[str]:
        shapes = []
        for power in range(self.low, self.high + 1):
            x = self.x(2.0**power)
            shapes.append(_upright(x, TOP - 8, bottom, f'stroke="{"#ddd" if power else "#333"}"'))
            shapes.append(_text(x, bottom + 16, f"{2.0**power:g}", 'text-anchor="middle"'))
        caption = (
            "A dot is a shape; a bar is the suite's geometric mean. Right of 1, kdispatch wins."
        )
        return [*shapes, _text((LEFT + RIGHT) / 2, bottom + 40, caption, 'text-anchor="middle"')]


def svg(results: Results) -> str:
    colours = dict(zip(sorted(results.timings), cycle(COLOURS)))
    lines: dict[str, list[tuple[str, float, list[float]]]] = {}
    for threads, colour in colours.items():
        for suite, rows in rows_by_suite(results, threads).items():
            if summary := Summary.of(rows):
                ratios = [ratio for row in rows if (ratio := row.ratio())]
                lines.setdefault(suite, []).append((colour, summary.mean, ratios))
    axis = Axis([ratio for suite in lines.values() for *_, ratios in suite for ratio in ratios])

    shapes = [
        _text(16, 26, "The fastest peer's time over kdispatch's", 'font-size="17"'),
        _text(16, 46, title(results), 'fill="#555"'),
    ]
    for index, (threads, colour) in enumerate(reversed(colours.items())):
        style = f'text-anchor="end" fill="{colour}"'
        shapes.append(_text(WIDTH - 16 - 96 * index, 26, f"● {thread_count(threads)}", style))
    y = TOP
    for suite, series in lines.items():
        middle = y + LINE_HEIGHT * len(series) / 2
        shapes.append(_text(LEFT - 12, middle + 4, suite, 'text-anchor="end"'))
        for colour, mean, ratios in series:
            centre = y + LINE_HEIGHT / 2
            dot = f'cy="{centre}" r="3.5" fill="{colour}" fill-opacity="0.45"'
            shapes += [f'<circle cx="{axis.x(ratio):.1f}" {dot}/>' for ratio in ratios]
            bar = f'stroke="{colour}" stroke-width="3"'
            shapes.append(_upright(axis.x(mean), y, y + LINE_HEIGHT, bar))
            shapes.append(_text(RIGHT + 14, centre + 4, f"{mean:.2f}", f'fill="{colour}"'))
            y += LINE_HEIGHT
        y += SUITE_GAP

    size = f'width="{WIDTH}" height="{y + BOTTOM}"'
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    )
    return "\n".join([opening, f'<rect {size} fill="#fff"/>', *axis.draw(y), *shapes, "</svg>\n"])
