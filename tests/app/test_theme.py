"""Both themes can be read, and a change reaches what is already on the screen."""

from itertools import combinations

import numpy as np
import pytest
from PySide6.QtCore import Qt
from PySide6.QtGui import QColor, QImage, QStyleHints

from gradloom.app.inspector.tensor_image import TensorImage
from gradloom.app.inspector.tensor_table import STRONGEST_TINT
from gradloom.app.widgets.basics import IconLabel
from gradloom.app.widgets.icons import family_icon, severity_icon
from gradloom.app.widgets.plots.histogram import Histogram
from gradloom.app.widgets.plots.painted_view import ink_on
from gradloom.app.widgets.theme import THEME_NAMES, apply_theme, choose_theme, load_theme, theme
from gradloom.core.nodes import Family

# Machado, Oliveira and Fernandes (2009), at full severity, on linear RGB.
VISIONS = {
    "normal": np.eye(3),
    "protanopia": [[0.152, 1.053, -0.205], [0.115, 0.786, 0.099], [-0.004, -0.048, 1.052]],
    "deuteranopia": [[0.367, 0.861, -0.228], [0.280, 0.673, 0.047], [-0.012, 0.043, 0.969]],
    "tritanopia": [[1.256, -0.077, -0.179], [-0.078, 0.931, 0.148], [0.005, 0.691, 0.304]],
}
TO_XYZ = np.array([[0.4124, 0.3576, 0.1805], [0.2126, 0.7152, 0.0722], [0.0193, 0.1192, 0.9505]])


@pytest.fixture(params=THEME_NAMES)
def colors(request):
    return load_theme(request.param)


@pytest.fixture
def themed(qapp, monkeypatch):
    monkeypatch.delenv("GRADLOOM_THEME", raising=False)
    apply_theme(qapp)
    choose_theme("dark")
    yield qapp
    monkeypatch.undo()
    choose_theme("system")


def rgb(color):
    return np.array(QColor(color).getRgbF()[:3])


def linear(channels):
    return np.where(channels <= 0.04045, channels / 12.92, ((channels + 0.055) / 1.055) ** 2.4)


def contrast(first, second):
    """As WCAG 2 defines it."""
    darker, lighter = sorted(TO_XYZ[1] @ linear(channels) for channels in (first, second))
    return (lighter + 0.05) / (darker + 0.05)


def too_weak(inks, grounds, least):
    return [(i, g) for i in inks for g in grounds if contrast(rgb(i), rgb(g)) < least]


def lab(color, vision):
    xyz = TO_XYZ @ np.clip(np.dot(VISIONS[vision], linear(rgb(color))), 0, 1) / TO_XYZ.sum(1)
    x, y, z = np.where(xyz > 0.008856, np.cbrt(xyz), 7.787 * xyz + 16 / 116)
    return np.array([116 * y - 16, 500 * (x - y), 200 * (y - z)])


def pixels(widget):
    image = widget.grab().toImage().convertToFormat(QImage.Format.Format_RGB32)
    return {f"#{n & 0xFFFFFF:06x}" for n in np.unique(np.frombuffer(image.constBits(), np.uint32))}


def test_the_measure_of_contrast_gives_the_published_figures():
    assert contrast(rgb("black"), rgb("white")) == pytest.approx(21)
    assert contrast(rgb("#767676"), rgb("white")) == pytest.approx(4.54, abs=0.01)


def test_text_meets_wcag_aa(colors):
    c = colors
    grounds = c.canvas, c.panel, c.field, c.raised, c.hover, c.selected
    assert not too_weak((c.text, c.muted, c.accent, c.warning), grounds, 4.5)
    assert not too_weak((c.error, c.info), grounds[:4], 4.5)
    assert not too_weak([c.text], c.families.values(), 4.5)
    assert not too_weak([c.on_accent], [c.accent], 4.5)
    for tint in (*c.series[:2], c.error):
        cell = STRONGEST_TINT * rgb(tint) + (1 - STRONGEST_TINT) * rgb(c.field)
        assert contrast(rgb(c.text), cell) >= 4.5


def test_counts_can_be_read_on_a_cell_of_any_strength(colors):
    for hue in (colors.accent, colors.error):
        for cell in np.linspace(rgb(colors.field), rgb(hue), 60):
            assert contrast(rgb(ink_on(255 * cell)), cell) >= 4.5


def test_lines_and_icons_stand_out(colors):
    tints = map(colors.tint, colors.families.values())
    assert not too_weak((*colors.series, *tints, colors.faint), (colors.panel, colors.field), 3)
    assert not too_weak((colors.edge, *colors.gradient_ramp), [colors.canvas], 3)


@pytest.mark.parametrize("vision", VISIONS)
def test_curves_can_be_told_apart_with_any_colour_vision(colors, vision):
    for first, second in combinations(colors.series, 2):
        assert np.linalg.norm(lab(first, vision) - lab(second, vision)) > 15, (first, second)


def test_every_colour_has_one_counterpart(colors):
    for other in map(load_theme, THEME_NAMES):
        assert [*map(colors.matching, other.colors())] == colors.colors()


def test_the_system_is_followed_until_a_theme_is_chosen(themed, monkeypatch):
    def name_when_system_is(scheme):
        monkeypatch.setattr(QStyleHints, "colorScheme", lambda _: scheme)
        themed.styleHints().colorSchemeChanged.emit(scheme)
        assert themed.palette().window().color().name() == theme().panel
        return theme().name

    assert name_when_system_is(Qt.ColorScheme.Light) == "dark"
    choose_theme("system")
    assert theme().name == "light"
    assert name_when_system_is(Qt.ColorScheme.Unknown) == "dark"
    monkeypatch.setenv("GRADLOOM_THEME", "light")
    assert name_when_system_is(Qt.ColorScheme.Dark) == "light"


def test_what_was_made_in_the_dark_theme_turns_light(themed):
    def make():
        image, histogram = TensorImage(), Histogram(theme().series[1])
        image.show_maps(np.array([[[-1.0, 0.0, 1.0]]]), keeps_proportions=False)
        histogram.show_array(np.arange(9))
        signs = IconLabel(32, severity_icon("error")), IconLabel(32, family_icon(Family.LAYERS))
        return image, histogram, *signs

    old = make()
    before = [*map(pixels, old)]
    choose_theme("light")
    for widget, was, new in zip(old, before, make(), strict=True):
        assert was != pixels(widget) == pixels(new)
