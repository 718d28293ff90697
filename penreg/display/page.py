"""One self-contained HTML page, for the screen and for print."""

import base64
import html
import io
from collections.abc import Callable, Sequence
from typing import Any

REM_PER_INCH = 6
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1d2229; background: #fff; max-width: 52rem;
       margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
h1 { font-size: 1.6rem; margin: 0 0 1rem }
h2 { font-size: 1.15rem; margin: 1.8rem 0 0.5rem; border-bottom: 1px solid #d5d9df; break-after: avoid }
img { display: block; width: 100%; margin: 0.5rem 0; break-inside: avoid }
.gallery { display: flex; flex-wrap: wrap; gap: 0 1rem; align-items: flex-start }
.penreg > div { margin: 0.25rem 0 }
tbody tr:nth-child(even) { background: #f4f6f8 }
tr { break-inside: avoid }
td, th { overflow-wrap: normal }
td + td { white-space: nowrap }
.penreg-table { max-height: none !important }
@media print {
  body { margin: 0; font-size: 10.5pt }
  .gallery img { width: 48% }
  .penreg-table { overflow: visible !important }
}
"""


def picture(description: str, *panels: Callable[[Any], Any], size: tuple[float, float] = (7.4, 4.4)) -> str:
    """Plots side by side as an embedded image, of `size` in inches. pyplot is not involved, so no window opens."""
    from matplotlib import style
    from matplotlib.figure import Figure

    with style.context("default"):
        figure = Figure(size, layout="constrained")
        for draw, ax in zip(panels, figure.subplots(1, len(panels), squeeze=False)[0]):
            draw(ax)
        figure.savefig(image := io.BytesIO(), format="png", dpi=160, metadata={"Software": None})
    encoded, width = base64.b64encode(image.getvalue()).decode(), f"max-width:{size[0] * REM_PER_INCH:.1f}rem"
    return f'<img alt="{html.escape(description)}" style="{width}" src="data:image/png;base64,{encoded}">'


def gallery(pictures: Sequence[str]) -> str:
    """Small pictures, two abreast where the window is wide enough."""
    return f'<div class="gallery">{"".join(pictures)}</div>'


def page(title: str, sections: Sequence[tuple[str, str]]) -> str:
    """`sections` are headings with their HTML."""
    body = "\n".join(f"<section><h2>{html.escape(heading)}</h2>\n{content}</section>" for heading, content in sections)
    return (
        '<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{html.escape(title)}</title><style>{_STYLE}</style></head>\n"
        f"<body><h1>{html.escape(title)}</h1>\n{body}\n</body></html>\n"
    )
