"""Draws speeds as bars that start from the faster peer's, on a logarithmic axis."""

from __future__ import annotations

import math
from collections.abc import Mapping

_ROW, _ORIGIN, _DOUBLING = 20, 300, 80  # pixels


def bar_chart(speeds: Mapping[str, float]) -> str:
    ticks = range(math.ceil(math.log2(max(*speeds.values(), 2))) + 1)
    width, height = _ORIGIN + _DOUBLING * ticks[-1] + 60, _ROW * (len(speeds) + 3)
    marks = [
        f'<rect width="{width}" height="{height}" fill="white"/>',
        f'<text x="{_ORIGIN}" y="16">Speed against the faster peer</text>',
    ]
    for tick in ticks:
        x = _ORIGIN + _DOUBLING * tick
        marks += [
            f'<path d="M{x} 24V{height - _ROW}" stroke="#ddd"/>',
            f'<text x="{x}" y="{height - 6}" text-anchor="middle">{1 << tick}x</text>',
        ]
    for row, (name, speed) in enumerate(speeds.items()):
        y, length = _ROW * (row + 2), round(_DOUBLING * math.log2(speed))
        colour = "#2a6fb0" if speed >= 1 else "#c0392b"
        marks += [
            f'<text x="10" y="{y + 4}">{name}</text>',
            f'<path d="M{_ORIGIN} {y}h{length}" stroke="{colour}" stroke-width="14"/>',
            f'<text x="{_ORIGIN + max(length, 0) + 5}" y="{y + 4}">{speed:.2f}x</text>',
        ]
    attributes = f'width="{width}" height="{height}" font-family="sans-serif" font-size="12"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {attributes}>', *marks, "</svg>\n"])
