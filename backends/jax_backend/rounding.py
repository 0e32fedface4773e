"""Functions that JAX rounds otherwise than the C library does."""

import jax.numpy as jnp

from accel.backends.library import Array


def hypot(x: Array, y: Array) -> Array:
    # JAX's own often differs in the last bit. This is Borges's method (2019), as in glibc.
    a, b = jnp.maximum(abs(x), abs(y)), jnp.minimum(abs(x), abs(y))
    root = jnp.sqrt(_times(a, a) + _times(b, b))
    over_a, over_b = root - a, root - b
    excess = jnp.where(
        root <= 2 * b,
        _times(a, 2 * over_b - a) + _times(over_b - 2 * (a - b), over_b),
        _times(2 * over_a, a - 2 * b) + (_times(4 * over_a - b, b) + _times(over_a, over_a)),
    )
    return root - excess / jnp.where(root > 0, 2 * root, 1.0)


def _times(a: Array, b: Array) -> Array:
    """A rounded product: the `where` keeps XLA from fusing it with the addition that follows."""
    return jnp.where(jnp.isnan(a), a, a * b)
