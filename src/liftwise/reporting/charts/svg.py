"""A matplotlib renderer for SVG that belongs in a page.

Text stays text, in the page's font and colour. matplotlib's own backend can do that much, but not this:

- Positions across are percentages, so a chart widens with the page while its labels and markers keep
  their size. Its SVG scales as a whole: labels run from 10 px on a phone to 23 px on a tablet.
- Paint is set by attributes. It writes `style=`, which the web app's content security policy blocks,
  and a `*` rule that reaches the whole page.
- There are no ids and no settings, so one figure always gives the same bytes. Its ids repeat from chart
  to chart, and it is set through rcParams, which every thread of the user's program shares.
"""

# ruff: noqa: N803

from html import escape
from typing import Any

from matplotlib.backend_bases import GraphicsContextBase, RendererBase
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.path import Path
from matplotlib.transforms import Affine2D, Transform
from rich.cells import cell_len

from liftwise.reporting.blocks import visible

INK = "#1b2129"  # becomes the colour of the page's text, light or dark
CHARACTER = 0.56  # the width of an average character, in ems

_COMMANDS = {Path.MOVETO: "M", Path.LINETO: "L", Path.CURVE3: "Q", Path.CURVE4: "C"}
_ANCHORS = {"left": (0, "start"), "center": (0.5, "middle"), "right": (1, "end")}


def to_svg(figure: Figure, *, label: str = "Chart", stretch: bool = False) -> str:
    """The figure as an `<svg>` element: of its own size, or stretching to the width of its parent."""
    renderer = _Renderer(figure)
    figure.draw(renderer)
    width, height = (f"{72 * inches:.0f}" for inches in figure.get_size_inches())
    own = f'xmlns="http://www.w3.org/2000/svg" width="{width}" color="{INK}" font-family="sans-serif"'
    size = 'width="100%"' if stretch else own
    name = escape(visible(label))
    return f'<svg {size} height="{height}" role="img" aria-label="{name}">{"".join(renderer.parts)}</svg>'


class _Renderer(RendererBase):
    def __init__(self, figure: Figure) -> None:
        super().__init__()
        self.parts: list[str] = []
        self.width, self.height = figure.bbox.size
        self.point = figure.dpi / 72
        self.to_page = Affine2D().translate(0, -self.height).scale(1 / self.point, -1 / self.point)

    def get_canvas_width_height(self) -> tuple[float, float]:
        return self.width, self.height

    def points_to_pixels(self, points: Any) -> Any:
        return points * self.point

    def get_text_width_height_descent(
        self, s: str, prop: FontProperties, ismath: Any
    ) -> tuple[float, float, float]:
        # An estimate will do: the reader's font is unknown, and text is placed by its anchor.
        size = prop.get_size_in_points() * self.point
        return cell_len(s) * CHARACTER * size, 0.95 * size, 0.2 * size

    def draw_text(
        self,
        gc: GraphicsContextBase,
        x: float,
        y: float,
        s: str,
        prop: FontProperties,
        angle: float,
        ismath: Any = False,
        mtext: Any = None,
    ) -> None:
        share, anchor = _ANCHORS[mtext.get_horizontalalignment() if mtext and not angle else "left"]
        x += share * self.get_text_width_height_descent(s, prop, ismath)[0]
        more = ' font-weight="600"' if prop.get_weight() == "bold" else ""
        if angle:
            more += f' transform="rotate({-angle:g} {x / self.point:.1f} {y / self.point:.1f})"'
        self.parts.append(
            f'<text x="{x / self.width:.2%}" y="{y / self.point:.1f}" font-size="{prop.get_size():g}"'
            f' text-anchor="{anchor}"{_paint("fill", gc.get_rgb())}{more}>{escape(s)}</text>'
        )

    def draw_path(
        self, gc: GraphicsContextBase, path: Path, transform: Transform, rgbFace: Any = None
    ) -> None:
        # A nested <svg> both stretches the path and clips it to its plot.
        clip = gc.get_clip_rectangle()
        left, bottom, width, height = clip.bounds if clip else (0, 0, self.width, self.height)
        box = left, self.height - bottom - height, width, height
        x, y, across, down = (size / self.point for size in box)
        self.parts.append(
            f'<svg x="{left / self.width:.2%}" width="{width / self.width:.2%}"'
            f' y="{y:.1f}" height="{down:.1f}"'
            f' viewBox="{x:.1f} {y:.1f} {across:.1f} {down:.1f}" preserveAspectRatio="none">'
            f"{_path(gc, path, transform + self.to_page, rgbFace)}</svg>"
        )

    def draw_markers(
        self,
        gc: GraphicsContextBase,
        marker_path: Path,
        marker_trans: Transform,
        path: Path,
        trans: Transform,
        rgbFace: Any = None,
    ) -> None:
        upright = marker_trans + Affine2D().scale(1 / self.point, -1 / self.point)
        shape = _path(gc, marker_path, upright, rgbFace)
        for (x, y), _ in path.iter_segments(trans, simplify=False):
            place = f'x="{x / self.width:.2%}" y="{(self.height - y) / self.point:.1f}"'
            self.parts.append(f'<svg {place} overflow="visible">{shape}</svg>')


def _path(gc: GraphicsContextBase, path: Path, transform: Transform, face: Any) -> str:
    steps = "".join(
        "Z" if code == Path.CLOSEPOLY else _COMMANDS[code] + " ".join(f"{x:.1f}" for x in points.tolist())
        for points, code in path.iter_segments(transform, simplify=False)
    )
    paint = ' fill="none"' if face is None else _paint("fill", face)
    if gc.get_linewidth():
        pattern: Any = gc.get_dashes()[1]
        paint += f'{_paint("stroke", gc.get_rgb())} stroke-width="{gc.get_linewidth():g}"'
        paint += ' stroke-linejoin="round" vector-effect="non-scaling-stroke"'
        if dashes := " ".join(f"{dash:g}" for dash in pattern or ()):
            paint += f' stroke-dasharray="{dashes}"'
    return f'<path d="{steps}"{paint}/>'


def _paint(part: str, rgba: Any) -> str:
    colour = to_hex(tuple(rgba[:3]))
    opacity = f' {part}-opacity="{rgba[3]:.2f}"' if len(rgba) > 3 and rgba[3] < 1 else ""
    return f' {part}="{"currentColor" if colour == INK else colour}"{opacity}'
