"""A bar chart of one run of peers.py, as SVG. Each measure has a panel and a scale of its own."""

from xml.sax.saxutils import escape

_WIDTH = 720
_MARGIN = 8
_LABEL_WIDTH = 130
_LONGEST_BAR = 480
_ROW_HEIGHT = 20
_PANEL_GAP = 12
_BLUE = "#2563eb"
_GREY = "#9ca3af"


def svg(results):
    """Return the chart. `results` maps a measure's title to each contender's median."""
    shapes = []
    y = _MARGIN
    for title, medians in results.items():
        y += _ROW_HEIGHT
        shapes.append(f'<text x="{_MARGIN}" y="{y}" font-weight="bold">{escape(title)}</text>')
        largest = max(medians.values(), default=0)
        for name, value in medians.items():
            y += _ROW_HEIGHT
            shapes += _bar(name, value, largest=largest, y=y)
        y += _PANEL_GAP
    size = f'width="{_WIDTH}" height="{y + 4}"'
    font = 'font-family="sans-serif" font-size="13"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} {font}>'
    background = f'<rect {size} fill="#fff"/>'
    return "\n".join([head, background, *shapes, "</svg>\n"])


def _bar(name, value, *, largest, y):
    """Return a contender's label, bar and figure."""
    length = max(1, _LONGEST_BAR * value / largest)
    colour = _BLUE if name.startswith("ql3") else _GREY
    figure = f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
    return [
        f'<text x="{_LABEL_WIDTH - _MARGIN}" y="{y}" text-anchor="end">{escape(name)}</text>',
        f'<rect x="{_LABEL_WIDTH}" y="{y - 12}" width="{length:.0f}" height="15" fill="{colour}"/>',
        f'<text x="{_LABEL_WIDTH + length + 6:.0f}" y="{y}">{figure}</text>',
    ]
