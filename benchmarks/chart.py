"""The README's chart: each group's mean speed-up as a bar and each workload as a dot, on a logarithmic axis."""

import math
from html import escape
from statistics import geometric_mean

WIDTH, LEFT, RIGHT, TOP, ROW = 720, 250, 640, 58, 28
# Middle tones, which show on a light page and on a dark one.
TEXT, BAR, DOT = "#737d89", "#3b8eea", "#d9730d"


def text(x, y, words, anchor="start", style=""):
    return f'<text x="{x:.1f}" y="{y}" text-anchor="{anchor}" {style}>{escape(words)}</text>'


def draw(groups, caption):
    """An SVG of `groups`, which maps a label to its workloads' speed-ups."""
    powers = [0, *(math.log2(ratio) for ratios in groups.values() for ratio in ratios)]
    low, high, bottom = math.floor(min(powers)), max(math.ceil(max(powers)), 1), TOP + ROW * len(groups)

    def place(ratio):
        return LEFT + (RIGHT - LEFT) * (math.log2(ratio) - low) / (high - low)

    bold = 'font-weight="bold"'
    parts = [text(8, 20, "Speed-up over PyTorch", style=f'{bold} font-size="16"'), text(8, 40, caption)]
    for power in range(low, high + 1):
        x, opacity = place(2**power), 0.25 if power else 1
        parts.append(f'<path d="M{x:.1f} {TOP}V{bottom}" stroke="{TEXT}" opacity="{opacity}"/>')
        parts.append(text(x, bottom + 18, f"{2**power}x" if power >= 0 else f"1/{2**-power}", "middle"))
    for row, (label, ratios) in enumerate(groups.items()):
        y, mean = TOP + ROW * row + ROW // 2, geometric_mean(ratios)
        parts.append(text(8, y + 5, label))
        parts.append(f'<path d="M{place(1):.1f} {y - 3}H{place(mean):.1f}" stroke="{BAR}" stroke-width="11"/>')
        parts += [f'<circle cx="{place(ratio):.1f}" cy="{y + 7}" r="2.5" fill="{DOT}"/>' for ratio in ratios]
        parts.append(text(WIDTH - 8, y + 5, f"{mean:.1f}x", "end", f'{bold} fill="{BAR}"'))
    frame = f'width="{WIDTH}" height="{bottom + 28}" viewBox="0 0 {WIDTH} {bottom + 28}"'
    font = f'font-family="Helvetica, Arial, sans-serif" font-size="14" fill="{TEXT}"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {frame} {font}>', *parts, "</svg>\n"])
