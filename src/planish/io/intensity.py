"""Rescaling intensity linearly to the range that PTS or PTX prescribes."""

from collections.abc import Callable

import numpy as np

from planish.core.arrays import Array
from planish.geometry.cloud import Cloud
from planish.io.output import Output, ValueRange

LEICA = ValueRange(-2048, 2047)  # signed 12 bits, as Cyclone writes to PTS
_DECIMALS = 6  # they tell 16 bits apart
_BYTE = ValueRange(0, 255)
_USUAL = (ValueRange(0, 1, whole=False), _BYTE, LEICA, ValueRange(0, 4095), ValueRange(0, 65535))


def _source_range(output: Output) -> ValueRange:
    """The narrowest usual range that holds the values, or else their own."""
    found = output.range_of("intensity")
    leica = found.low < 0 or (output.source is not None and output.source.format == "PTS")
    for scale in _USUAL:
        holds = scale.low <= found.low and found.high <= scale.high
        if holds and (scale is not LEICA or (leica and found.whole)):
            return scale
    return found


def intensities(output: Output, target: ValueRange, default: float) -> Callable[[Cloud], Array]:
    """A function that gives a chunk's intensity within `target`, or else the `default`."""
    if not output.has("intensity"):
        return lambda chunk: np.full(len(chunk), default)
    scale, found = _source_range(output), output.range_of("intensity")
    # PTS files come with bytes as well as with Leica's range.
    kept = scale == target or (target.whole and found.fits(_BYTE.low, _BYTE.high))
    if not kept:
        output.notes.append(
            f"intensity is scaled from {scale.low:g} to {scale.high:g}"
            f" onto the format's {target.low:g} to {target.high:g}"
        )

    @np.errstate(all="ignore")
    def scaled(chunk: Cloud) -> Array:
        values = chunk.fields["intensity"]
        if not kept:
            share = np.nan_to_num(
                (values.astype(np.float64) - scale.low) / (scale.high - scale.low)
            )
            values = (target.low + share.clip(0, 1) * (target.high - target.low)).round(_DECIMALS)
        return values.round().astype(np.int64) if target.whole else values

    return scaled
