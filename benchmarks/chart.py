"""The README's chart: the whole distribution of the sweep's speed-ups, losses included, on a logarithmic axis.

python sweep.py --save sweep.json
python chart.py sweep.json speed.svg
"""

import argparse
import json
import math
from collections import Counter
from html import escape
from pathlib import Path
from statistics import geometric_mean

WIDTH, LEFT, RIGHT, TOP, ROW = 720, 150, 590, 72, 46
BINS = 4  # to each doubling
# Middle tones, which show on a light page and on a dark one.
TEXT, WIN, LOSS = "#737d89", "#3b8eea", "#d9730d"


def text(x, y, words, anchor="start", style=""):
    return f'<text x="{x:.1f}" y="{y}" text-anchor="{anchor}" {style}>{escape(words)}</text>'


def draw(groups, caption):
    """An SVG with a histogram for each of `groups`, which maps a label to its cases' speed-ups."""
    powers = [0, *(math.log2(ratio) for ratios in groups.values() for ratio in ratios)]
    low, high, bottom = math.floor(min(powers)), math.floor(max(powers)) + 1, TOP + ROW * len(groups)

    def place(power):
        return LEFT + (RIGHT - LEFT) * (power - low) / (high - low)

    bold = 'font-weight="bold"'
    parts = [text(8, 20, "Speed-up over PyTorch", style=f'{bold} font-size="16"'), text(8, 40, caption)]
    parts += [text(WIDTH - 70, TOP - 6, "mean", "end"), text(WIDTH - 8, TOP - 6, "slower", "end")]
    for power in range(low, high + 1):
        x, opacity = place(power), 0.25 if power else 1
        parts.append(f'<path d="M{x:.1f} {TOP}V{bottom}" stroke="{TEXT}" opacity="{opacity}"/>')
        if high - low <= 10 or power % 2 == 0:
            parts.append(text(x, bottom + 18, f"{2**power}x" if power >= 0 else f"1/{2**-power}", "middle"))
    for row, (label, ratios) in enumerate(groups.items()):
        base, counts = TOP + ROW * (row + 1) - 4, Counter(math.floor(BINS * math.log2(ratio)) for ratio in ratios)
        for step, count in sorted(counts.items()):
            # A single case still shows.
            height, width = max((ROW - 8) * count / max(counts.values()), 2), place(1 / BINS) - place(0) - 1
            box = f'x="{place(step / BINS):.1f}" y="{base - height:.1f}" width="{width:.1f}" height="{height:.1f}"'
            parts.append(f'<rect {box} fill="{LOSS if step < 0 else WIN}"/>')
        slower = sum(ratio < 1 for ratio in ratios) / len(ratios)
        parts.append(text(8, base - 10, label))
        parts.append(text(WIDTH - 70, base - 10, f"{geometric_mean(ratios):.1f}x", "end", f'{bold} fill="{WIN}"'))
        parts.append(text(WIDTH - 8, base - 10, f"{slower:.1%}", "end", f'{bold} fill="{LOSS}"'))
    frame = f'width="{WIDTH}" height="{bottom + 28}" viewBox="0 0 {WIDTH} {bottom + 28}"'
    font = f'font-family="Helvetica, Arial, sans-serif" font-size="14" fill="{TEXT}"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {frame} {font}>', *parts, "</svg>\n"])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("results", type=Path, help="what `sweep.py --save` wrote")
    parser.add_argument("chart", type=Path)
    args = parser.parse_args()
    run, groups = json.loads(args.results.read_text()), {}
    for case in run["cases"].values():
        if "ratio" in case:
            groups.setdefault(f"{case['size'].capitalize()}, {case['dtype']}", []).append(case["ratio"])
    caption = f"{sum(map(len, groups.values())):,} cases, with gradients. {run['machine']}. Means are geometric."
    args.chart.write_text(draw(dict(sorted(groups.items(), key=lambda item: item[0].startswith("Large"))), caption))


if __name__ == "__main__":
    main()
