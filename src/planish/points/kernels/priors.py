"""What an informed network sees of a prior on noise and spacing, against a point's surroundings."""

from planish.core.arrays import Array
from planish.core.jit import inline, kernel
from planish.core.simd import LANES
from planish.points.kernels import blocks, fits
from planish.points.kernels.formulas import Value, Values, clip, log, minimum, tanh

SCALARS = 6


@inline
def point_inputs(prior: Values, log_residual: Value, radius: Value) -> Values:
    """`prior` is the noise and spacing in the point's scale, and the trust. The rest are `fits`'.

    The gains and offsets bring each scalar near zero mean and unit variance.
    """
    noise, spacing, trust = prior
    log_residual, radius = fits.residual_and_radius(log_residual, radius)
    return (
        trust * 0.5,
        trust * (log(minimum(noise, 5) + 0.01) + 1.3),
        trust * (3 * minimum(noise, 2) - 1),
        trust * tanh(2 * (log(noise + 0.003) - log_residual)),
        trust * (4 * log(clip(spacing, 0.15, 2)) + 2),
        trust * 2 * tanh(2 * log(3 * spacing / radius + 1e-6)),
    )


@kernel
def describe(priors: Array, fitted: Array, scalars: Array, block: Array) -> None:
    """Fill `scalars` from `priors` [m, 3], and the scalars of `fits.describe`."""
    for first in range(0, len(priors), LANES):
        blocks.read_rows(fitted, first, block)
        residual, radius = (
            blocks.column(block, fits.LOG_RESIDUAL),
            blocks.column(block, fits.RADIUS),
        )
        blocks.read_rows(priors, first, block)
        found = point_inputs(blocks.triple(block, 0, 1), residual, radius)
        blocks.write_scalars(found, block, scalars, first)
