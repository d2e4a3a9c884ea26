"""Colouring a heatmap. The window and saved figures share this, so they look the same."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from PIL import Image

from vitscope.explain.heatmap import Heatmap
from vitscope.explain.methods import MASK_MAP, METHODS

DEFAULT_OPACITY = 0.65
QUERY_COLOUR, SINK_COLOUR, REACH_COLOUR = "#ffffff", "#4dffb8", "#7fd4ff"
_SMOOTH_SIDE = 224
_OPAQUE_FROM = 0.6
"""An overlay has its full opacity from this share of the scale on."""


@dataclass(frozen=True)
class Scale:
    low: float
    high: float
    low_label: str
    high_label: str
    is_topped: bool = False
    """It is a heatmap's own scale, which ends below its hottest cells."""

    @property
    def colours(self) -> np.ndarray:
        """Give (256, 3) bytes, from `low` to `high`."""
        return colour_table(signed=self.low < 0)

    def paint(self, values: np.ndarray) -> np.ndarray:
        """Turn values into RGB bytes. NaN gets the lowest colour."""
        levels = (values - self.low) * (255 / (self.high - self.low or 1))
        return self.colours.take(np.fmin(np.fmax(levels, 0), 255).astype(np.uint8), axis=0)


def plain_scale(values: np.ndarray, percentile: float = 100) -> Scale:
    """Make a scale for numbers that are no heatmap."""
    high = float(np.percentile(np.abs(values), percentile)) or 1.0
    return Scale(-high if values.min() < 0 else 0.0, high, "", "")


def scale_of(heatmap: Heatmap) -> Scale:
    """Top the scale at the 99th percentile, so that one hot cell does not leave the rest black."""
    if heatmap.fixed_range:
        return Scale(
            *heatmap.fixed_range, *(("Unlikely", "Sure") if heatmap.method == MASK_MAP.name else ("Usual", "Anomalous"))
        )
    values = heatmap.values if heatmap.reach is None or not heatmap.reach.any() else heatmap.values[heatmap.reach]
    sizes = np.sort(np.abs(values), axis=None)  # ten times quicker than np.percentile on so few values
    high = float(sizes[round(0.99 * (sizes.size - 1))]) or float(sizes[-1]) or 1.0
    evidence = METHODS[heatmap.method].explains_class
    if heatmap.values.min() < 0:
        ends = ("Speaks against", "Speaks for") if evidence else ("Negative", "Positive")
        return Scale(-high, high, *ends, is_topped=True)
    # Rollout leaves every patch a large even share, which would hide the differences.
    low = float(sizes[0]) if heatmap.method == "rollout" and sizes[0] < high else 0.0
    ends = ("No evidence", "Most evidence") if evidence else ("Little attention", "Most attention")
    return Scale(low, high, *ends, is_topped=True)


@cache
def colour_table(*, signed: bool) -> np.ndarray:
    """Give the colour table for values from zero up, or for signed ones.

    Both grow evenly lighter away from zero, so what does not matter fades, and "more" has the same colours in each.
    """
    from matplotlib import colormaps  # slow to import, and the window does not need it to start

    warm = colormaps["inferno"](np.arange(256), bytes=True)[:, :3]
    cool = colormaps["berlin"](np.arange(128) * 118 // 128, bytes=True)[:, :3]  # its blue half
    cool = (cool * np.linspace(6, 0, 128).clip(max=1)[:, None]).astype(np.uint8)  # fades to black: no step at zero
    return np.concatenate([cool, warm[1::2]]) if signed else np.ascontiguousarray(warm)


def colour(heatmap: Heatmap, *, smooth: bool = False) -> np.ndarray:
    """Make RGB bytes that tile `heatmap.box`: one pixel per cell, or a finer picture interpolated between cells."""
    return scale_of(heatmap).paint(_tiled(heatmap, smooth=smooth))


def _tiled(heatmap: Heatmap, *, smooth: bool) -> np.ndarray:
    values, size = heatmap.values, (_SMOOTH_SIDE, _SMOOTH_SIDE)
    if smooth:
        values = np.asarray(Image.fromarray(values).resize(size, Image.Resampling.BICUBIC))
        if heatmap.reach is not None:  # the blending must not carry heat over a window's edge
            values = values * np.asarray(Image.fromarray(heatmap.reach).resize(size, Image.Resampling.NEAREST))
    return values


def overlay(heatmap: Heatmap, *, smooth: bool = False) -> np.ndarray:
    """Make RGBA bytes as `colour` does. They fade with the heat, so that the photo shows wherever there is little."""
    values, scale = _tiled(heatmap, smooth=smooth), scale_of(heatmap)
    zero = max(0.0, scale.low)
    heat = np.nan_to_num((np.abs(values) if scale.low < 0 else values - zero) / (scale.high - zero or 1))
    alpha = 255 * (heat / _OPAQUE_FROM).clip(0, 1)
    return np.concatenate([scale.paint(values), alpha[..., None].astype(np.uint8)], axis=-1)
