import io
from concurrent.futures import ThreadPoolExecutor
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pyarrow as pa
import pytest
from matplotlib.colors import to_rgb
from scipy import stats
from support.pages import HOSTILE, Page

import liftwise as lw
from liftwise.reporting import charts
from liftwise.reporting.blocks import visible
from liftwise.reporting.charts.canvas import GREY, STYLES


def labels(figure):
    """Parsing also shows that the SVG is well formed."""
    return [text.text for text in ElementTree.fromstring(charts.to_svg(figure)).findall(".//{*}text")]


def test_the_lift_is_drawn_where_sampling_puts_it(winner):
    rng = np.random.default_rng(0)
    lifts = rng.beta(2401, 17601, 200_000) / rng.beta(2001, 18001, 200_000) - 1
    whisker = winner.plot("lift").axes[0].lines[-1]
    assert whisker.get_xdata() == pytest.approx(np.quantile(lifts, [0.05, 0.5, 0.95]), abs=1e-3)


def test_a_posterior_has_the_shape_of_its_density(winner):
    x, y = winner.plot("posterior").axes[0].patches[0].get_xy()[1:-2].T
    assert np.corrcoef(-y, stats.beta.pdf(x, 2001, 18001))[0, 1] > 0.99999


def test_holding_back_is_set_beside_shipping(winner):
    figure = winner.plot("cost")
    assert [bar.get_width() for bar in figure.axes[0].patches] == pytest.approx([1e6, 0], abs=200)
    assert {"Hold back", "Ship b", "£1,000,000"} <= set(labels(figure))


def test_the_svg_puts_a_marker_where_matplotlib_does(winner):
    figure = winner.plot("lift")
    axes = figure.axes[0]
    x, y = axes.transData.transform(axes.lines[-1].get_xydata()[1]) / figure.bbox.size
    root = ElementTree.fromstring(charts.to_svg(figure))
    [marker] = root.findall("{*}svg[@overflow]")
    assert float(marker.get("x").rstrip("%")) == pytest.approx(100 * x, abs=0.01)
    assert float(marker.get("y")) == pytest.approx((1 - y) * float(root.get("height")), abs=0.5)


def test_by_default_every_chart_that_applies_is_drawn(winner, analysis):
    assert len(winner.plot().axes) == 3
    assert len(analysis.plot().axes) == 6
    assert {"UK", "日本", "spend: lift by country"} <= set(labels(analysis.plot("segments", metric="spend")))


def test_the_plan_is_marked_on_its_curve():
    mark = {"x": 20, "y": 0.8, "label": "20 days"}
    curve = {"title": "Power", "x_label": "days", "y_label": "power", "y_format": "probability", "mark": mark}
    figure = charts.plan_curve(curve | {"x": [10, 20, 30], "y": [0.5, 0.8, 0.9]})
    assert figure.axes[0].lines[-1].get_xydata().tolist() == [[20, 0.8]]
    assert {"Power", "days", "20 days", "100%"} <= set(labels(figure))


@pytest.mark.filterwarnings("ignore:Glyph")
def test_names_stay_text_and_inside_the_figure(hostile):
    figure = hostile.plot("posterior")
    assert {visible(name) for name in HOSTILE} <= set(labels(figure))
    figure.savefig(io.BytesIO(), format="png")
    assert all(text.get_window_extent().x1 <= figure.bbox.x1 for text in figure.axes[0].texts)


def test_of_200_arms_the_strongest_are_drawn():
    arms = [f"arm {at}" for at in range(200)]
    result = lw.compare(lw.BinaryTotals(conversions=np.arange(400, 600), units=[5000] * 200), arms=arms)
    assert [text for text in labels(result.plot("lift")) if text in arms] == arms[180:]


def test_threads_draw_the_same_bytes_and_leave_settings_alone(analysis):
    record, settings = analysis.records(charts=True)[0], dict(dict.items(matplotlib.rcParams))
    with ThreadPoolExecutor(4) as pool:
        drawn = set(pool.map(lambda _: charts.to_svg(charts.plot(record)), range(4)))
    assert drawn == {charts.to_svg(charts.plot(record))}
    assert dict(dict.items(matplotlib.rcParams)) == settings


@pytest.mark.parametrize("background", ["#ffffff", "#14181d"])
def test_colours_meet_wcag_contrast_in_light_and_dark(background):
    def luminance(colour):
        rgb = np.array(to_rgb(colour))
        linear = np.where(rgb <= 0.04045, rgb / 12.92, ((rgb + 0.055) / 1.055) ** 2.4)
        return linear @ [0.2126, 0.7152, 0.0722] + 0.05

    for style in (*STYLES, GREY):
        darker, lighter = sorted([luminance(style.colour), luminance(background)])
        assert lighter / darker >= 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"chart": "pie"}, "Choose from lift"),
        ({"metric": "m"}, "no metric"),
        ({"chart": "segments"}, "need `by`"),
    ],
)
def test_a_chart_that_cannot_be_drawn_says_why(winner, options, message):
    with pytest.raises(lw.InputError, match=message):
        winner.plot(**options)


def test_an_arm_has_one_colour_in_every_chart_and_those_left_out_are_named():
    rng, arms = np.random.default_rng(4), ["control", *"bcdefgh"]
    number = np.arange(8000) % 8
    up, down = (rng.normal(10 + sign * number, 1) for sign in (1, -1))
    frame = pa.table({"arm": np.array(arms)[number], "up": up, "down": down, "shop": np.arange(8000) // 4000})
    analysis = lw.analyze(frame, arm="arm", metrics=[lw.Numeric("up"), lw.Numeric("down")], by="shop")
    up, down = (
        [line.get_color() for line in analysis.plot("lift", metric=name).axes[0].lines[1:]]
        for name in analysis
    )
    assert up == down
    assert len(set(up)) == 6
    assert 'chosen: "b", "c", "d" and "e".' in " ".join(Page(charts.to_svg(analysis.plot("segments"))).pieces)
