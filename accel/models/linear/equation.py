"""A fitted polynomial as text."""

import itertools
from collections.abc import Iterable, Sequence

import numpy as np

from accel.backends import Array, Backend
from accel.core import options
from accel.core.encoding import RAISED
from accel.estimator.regressor import Regressor
from accel.models.linear.coefficients import PolynomialModel
from accel.models.linear.solution import Solution
from accel.numerics.basis import Basis
from accel.numerics.polynomials import Monomial, Terms
from accel.numerics.rank import EPS
from accel.numerics.regression import Statistics
from accel.numerics.scaling import Scaling


def _factors(term: Monomial, names: Sequence[str]) -> list[tuple[str, str]]:
    powers = ((names[k], len(list(repeats))) for k, repeats in itertools.groupby(term))
    return [(name, str(power).translate(RAISED) if power > 1 else "") for name, power in powers]


def term_names(terms: Terms, names: Sequence[str]) -> list[str]:
    """`x_1`, `x_1²`, `x_1·x_2`."""
    return ["·".join(map("".join, _factors(term, names))) for term in terms.monomials()]


def allowed_shift(precision: int, spread: float) -> float:
    """How far rounding one number may move a curve whose values have this spread."""
    return spread * min(0.2, 10.0 ** (2 - options.integer("precision", precision, 0)))


def rounded(value: float, precision: int, tolerance: float) -> str:
    """`value` with `precision` decimals, or as many more as keep it within `tolerance`.

    It comes out as "0" only if it is a hundredth of the tolerance or less.
    """
    decimals = min(precision, 340)
    if round(value, decimals) == 0 and abs(value) > tolerance / 100:
        tolerance = min(tolerance, abs(value) * 0.5 * 10.0 ** (1 - min(max(precision, 1), 17)))
    while abs(round(value, decimals) - value) > tolerance:
        decimals += 1
    return repr(round(float(value), decimals) + 0.0).removesuffix(".0")


def signed_sum(parts: Iterable[tuple[str, str]]) -> str:
    """Join (number, what it multiplies) with plus and minus signs, leaving out zeros."""
    text = ""
    for number, factor in parts:
        if number != "0":
            sign = " - " if number.startswith("-") else " + "
            text += (sign + number.lstrip("-") if text else number) + factor
    return text or "0"


def polynomial_parts(
    solution: Solution,
    stats: Statistics | None,
    precision: int,
    names: Sequence[str],
    target: int = 0,
) -> list[tuple[str, str]]:
    """The intercept and terms of one target, rounded, for `signed_sum`."""
    basis, terms = solution.basis, solution.basis.terms.monomials()
    max_abs = np.zeros(len(names)) if basis.max_abs is None else basis.max_abs
    around = basis.unit  # the same about the basis's centre
    if stats is not None:
        spread = np.sqrt(stats.terms.variance[: len(names)]) * basis.unit
        mean = stats.terms.mean[: len(names)] * basis.unit
        max_abs = np.maximum(max_abs, np.abs(basis.centre + mean) + spread)
        around = np.maximum(around, np.abs(mean) + spread)
    intercept, coef = float(solution.intercept[target]), solution.coef[:, target]
    scale = float(solution.spread[target]) or abs(intercept)
    shift = allowed_shift(precision, scale)
    if not basis.terms.plain and EPS * np.abs(coef) @ _sizes(terms, max_abs) > 1e-4 * scale:
        # Raw powers would cancel more digits than a number has, so they are taken about the centre.
        names = [_less(name, c) for name, c in zip(names, basis.centre.tolist(), strict=True)]
        uncentred = Basis(basis.terms, Scaling(np.zeros(len(names)), basis.scaling.scale))
        intercept = float(solution.offset[target])
        coef = uncentred.to_caller(solution.weights)[:, target]
        max_abs = around
    sizes = _sizes(terms, max_abs)
    parts = [(rounded(intercept, precision, shift), "")]
    for term, value, size in zip(terms, coef.tolist(), sizes, strict=True):
        factors = "".join(f"({name}){power}" for name, power in _factors(term, names))
        # Where an input's size is unknown, the coefficient keeps its own leading digits.
        tolerance = shift / size if size else abs(value) * 10.0 ** -min(precision, 17)
        parts.append((rounded(value, precision, tolerance), factors))
    return parts


def _less(name: str, centre: float) -> str:
    return f"{name} {'-' if centre > 0 else '+'} {rounded(abs(centre), 0, 0)}" if centre else name


def _sizes(terms: Sequence[Monomial], max_abs: np.ndarray) -> list[float]:
    return [float(np.prod(max_abs[list(term)])) for term in terms]


def equation_text(
    solution: Solution, stats: Statistics | None, precision: int, names: Sequence[str], target: str
) -> str:
    """`y = 9.3091 - 2.1621(x_1) + 0.2955(x_1)²`, one line for each target."""
    count = len(solution.intercept)
    lefts = [target] if count == 1 else [f"{target}_{k + 1}" for k in range(count)]
    return "\n".join(
        f"{left} = {signed_sum(polynomial_parts(solution, stats, precision, names, k))}"
        for k, left in enumerate(lefts)
    )


class PolynomialRegressor(PolynomialModel, Regressor):
    """A regressor whose fit is a polynomial, which it can write out."""

    _statistics: Statistics | None

    def _predict(self, backend: Backend, X: Array) -> Array:
        return self._solution.predict(backend, X)

    def terms(self, names: Sequence[str] | None = None) -> list[str]:
        """Name each term, in the order of `coef_`.

        Parameters
        ----------
        names : sequence of str, default=None
            The inputs' names. None takes the training frame's, or else `x_1`, `x_2` and so on.

        Returns
        -------
        list of str
        """
        names = self._input_names(names)
        return term_names(self._solution.basis.terms, names)

    def equation(
        self, precision: int = 4, *, names: Sequence[str] | None = None, target: str = "y"
    ) -> str:
        """Write the fit as text, with a line for each target.

        Where raw powers would cancel more digits than float64 has, as with timestamps, it is
        written in powers of `(x - centre)`.

        Parameters
        ----------
        precision : int, default=4
            Decimals. More are shown where rounding would change the curve.
        names
            As for `terms`.
        target : str, default="y"
            The name on the left-hand side.

        Returns
        -------
        str
        """
        names = self._input_names(names)
        return equation_text(self._solution, self._statistics, precision, names, target)
