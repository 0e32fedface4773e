"""Functions whose rounding, or whose derivative at zero, accel needs otherwise than JAX has it."""

import jax
import jax.numpy as jnp

from accel.backends.library import Array


@jax.custom_jvp
def sqrt(x: Array) -> Array:
    """With a derivative of 0 at 0, so that a flat region has a finite gradient."""
    return jnp.sqrt(x)


@sqrt.defjvp
def _sqrt_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    root = sqrt(*primals)
    return root, tangents[0] * jnp.where(root == 0, 0, 0.5 / jnp.where(root == 0, 1, root))


@jax.custom_jvp
def atan2(y: Array, x: Array) -> Array:
    """With a derivative of 0 at the origin."""
    return jnp.atan2(y, x)


@atan2.defjvp
def _atan2_jvp(primals: tuple[Array, ...], tangents: tuple[Array, ...]) -> tuple[Array, Array]:
    (y, x), (dy, dx) = primals, tangents
    squared = x * x + y * y
    squared = jnp.where(squared == 0, 1, squared)
    return atan2(y, x), dy * (x / squared) - dx * (y / squared)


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
