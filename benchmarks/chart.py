"""A bar chart of one run of peers.py, as SVG: a panel for each measure, each with a scale of its own."""

from xml.sax.saxutils import escape

_WIDTH, _LABELS, _BARS, _ROW = 720, 130, 480, 20


def svg(results):
    """`results` maps a measure's title to each contender's median."""
    shapes, y = [], 8
    for title, medians in results.items():
        shapes.append(
            f'<text x="8" y="{(y := y + _ROW)}" font-weight="bold">{escape(title)}</text>'
        )
        for name, value in medians.items():
            y, length = y + _ROW, max(1, _BARS * value / max(medians.values()))
            colour = "#2563eb" if name.startswith("ql3") else "#9ca3af"
            figure = f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
            shapes += [
                f'<text x="{_LABELS - 8}" y="{y}" text-anchor="end">{escape(name)}</text>',
                f'<rect x="{_LABELS}" y="{y - 12}" width="{length:.0f}" height="15" fill="{colour}"/>',
                f'<text x="{_LABELS + length + 6:.0f}" y="{y}">{figure}</text>',
            ]
        y += 12
    size = f'width="{_WIDTH}" height="{y + 4}"'
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    )
    return "\n".join([head, f'<rect {size} fill="#fff"/>', *shapes, "</svg>\n"])
