"""`plot_fit` and its kin: what each figure holds, for every kind of model."""

import io

import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text
from numpy.testing import assert_allclose, assert_array_equal

from accel import models
from accel.models import BayesianRegression, LinearRegression
from accel.plots.bayesian import plot_band, plot_evidence, plot_overfit
from accel.plots.regression import plot_fit, plot_loss

unconverged = pytest.mark.filterwarnings("ignore:the fit has not converged")


def table(rows, inputs):
    rng = np.random.default_rng(0)
    X = rng.uniform(-3, 5, (rows, inputs))
    return X, 4 + X.sum(axis=1) + 0.3 * X[:, 0] ** 2 + rng.standard_normal(rows)


def drawn(model, X, y, **options):
    figure = plot_fit(model.fit(X, y), X, y, **options)
    figure.draw_without_rendering()
    return figure


def texts(figure):
    return [text.get_text() for text in figure.findobj(Text)]


def test_one_input_shows_points_and_curve(xp):
    X, y = table(30, 1)
    model = LinearRegression(degree=2)
    figure = drawn(model, xp.asarray(X), xp.asarray(y))
    (axes,) = figure.axes
    assert_array_equal(axes.collections[0].get_offsets(), np.column_stack([X, y]))
    x, curve = axes.lines[0].get_data()
    assert_allclose(curve, np.polyval(np.polyfit(X[:, 0], y, 2), x))
    assert figure.get_suptitle() == model.equation()


def test_two_inputs_show_a_surface():
    (axes,) = drawn(LinearRegression(), *table(30, 2), names=["a", "b"], target="c").axes
    assert (axes.get_xlabel(), axes.get_ylabel(), axes.get_zlabel()) == ("a", "b", "c")
    assert len(axes.collections[1].get_paths()) == 400


def test_three_inputs_are_coloured_by_y_or_after_descent_by_error():
    X, y = table(30, 3)
    assert_array_equal(drawn(LinearRegression(), X, y).axes[0].collections[0].get_array(), y)
    model = LinearRegression(solver="gradient")
    points = drawn(model, X, y).axes[0].collections[0]
    assert_allclose(points.get_array(), np.abs(y - model.predict(X)))
    assert points.get_clim() == (0, 2 * y.std())


@pytest.mark.parametrize("targets", [1, 2])
def test_more_inputs_show_predictions_and_residuals(targets):
    (X, y), model = table(30, 4), LinearRegression()
    Y = np.column_stack([y, -y][:targets])
    left, right = (axes.collections[0].get_offsets() for axes in drawn(model, X, Y).axes)
    fitted = model.predict(X).ravel()
    assert_allclose(left, np.column_stack([Y.ravel(), fitted]))
    assert_allclose(right, np.column_stack([fitted, Y.ravel() - fitted]))


def test_many_rows_are_sampled_and_the_figure_says_so():
    figure = drawn(LinearRegression(), *table(200_000, 1))
    assert len(figure.axes[0].collections[0].get_offsets()) == 5000
    assert "5,000 of 200,000 rows" in figure.get_supxlabel()


def test_a_long_equation_stays_inside_the_figure():
    figure = drawn(LinearRegression(degree=2), *table(200, 40))
    (title,) = [text for text in figure.findobj(Text) if text.get_text().startswith("y = ")]
    assert title.get_text().count("\n") == 3
    assert title.get_text().endswith("…")
    assert title.get_window_extent().width < figure.bbox.width


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_column_names_are_labels_and_stay_text(library):
    X, y = table(30, 2)
    X = pytest.importorskip(library).DataFrame({r"$\broken{ $": X[:, 0], "US$": X[:, 1]})
    figure, page = drawn(LinearRegression(), X, pd.Series(y, index=y), target="$y$"), io.StringIO()
    figure.savefig(page, format="svg")  # as mathematics, the first name would not parse
    assert figure.axes[0].get_ylabel() == r"US\$"


@pytest.mark.parametrize("inputs", [1, 2, 3, 4])
@pytest.mark.parametrize("rows", [1, 5])
def test_constant_data_still_has_a_frame(rows, inputs):
    figure = drawn(LinearRegression(), np.full((rows, inputs), 1e8), np.zeros(rows))
    assert all(np.ptp(axes.get_xlim()) > 0 for axes in figure.axes)


@pytest.mark.parametrize(("period", "panels"), [(40.0, 1), (2.5, 2)])
def test_sinusoids_are_resolved(period, panels):
    x = np.random.default_rng(0).uniform(0, 500, 400)
    y = np.sin(2 * np.pi * x / period)
    figure = drawn(models.SinusoidalRegression(periods=[period]), x, y)
    assert len(figure.axes) == panels
    for axes in figure.axes:
        grid, curve = axes.lines[0].get_data()
        assert np.diff(grid).max() < period / 30
        assert_allclose(curve, np.sin(2 * np.pi * grid / period), atol=1e-8)


def with_a_gap():
    rng = np.random.default_rng(0)
    x = np.concatenate([rng.uniform(0, 0.25, 10), rng.uniform(0.75, 1, 10)])
    return x[:, None], np.sin(2 * np.pi * x) + rng.normal(0, 0.1, 20)


def test_the_band_is_the_models_and_widens_in_a_gap():
    X, y = with_a_gap()
    model = BayesianRegression(degree=5).fit(X, y)
    x, edge = plot_band(model, X, y).axes[0].collections[1].get_paths()[0].vertices.T
    mean, std = model.predict(x[:, None], return_std=True)
    width = np.abs(edge - mean)
    assert_allclose(width, 1.96 * std, rtol=1e-4)
    assert width[np.abs(x - 0.5) < 0.1].min() > width[np.abs(x - 0.12) < 0.05].max()


def test_the_rival_is_least_squares_of_degree_nine():
    X, y = with_a_gap()
    x, curve = plot_overfit(BayesianRegression().fit(X, y), X, y).axes[1].lines[0].get_data()
    assert_allclose(curve, np.polynomial.Polynomial.fit(X[:, 0], y, 9)(x), rtol=1e-6, atol=1e-6)


def test_evidence_is_shown_for_each_degree():
    X, y = with_a_gap()
    fixed, chosen = (BayesianRegression(degree=degree).fit(X, y) for degree in (12, "auto"))
    assert_allclose(plot_evidence(chosen).axes[0].lines[0].get_ydata(), chosen.log_evidences_)
    degrees, evidences = plot_evidence(fixed, X, y).axes[0].lines[0].get_data()
    assert list(degrees) == list(range(1, 13))
    assert evidences[-1] == pytest.approx(fixed.log_evidence_)
    with pytest.raises(ValueError, match="pass X and y"):
        plot_evidence(fixed)


@pytest.mark.parametrize(("inputs", "panels"), [(1, 3), (2, 2), (4, 3)])
def test_a_bayesian_fit_ends_with_its_evidence(inputs, panels):
    figure = drawn(BayesianRegression(), *table(30, inputs))
    assert len(figure.axes) == panels
    assert figure.axes[-1].get_ylabel() == "log evidence"


def classes(inputs):
    X, y = table(90, inputs)
    return X, np.array(["_low", "$mid$", "top"])[np.digitize(y, np.quantile(y, [0.33, 0.66]))]


def test_one_input_shows_each_class_probability():
    model = models.LogisticRegression()
    top, strip = drawn(model, *classes(1)).axes
    curves = np.transpose([line.get_ydata() for line in top.lines])
    assert_allclose(curves, model.predict_proba(top.lines[0].get_xdata()[:, None]))
    assert [text.get_text() for text in strip.get_yticklabels()] == [r"\$mid\$", "_low", "top"]


@pytest.mark.parametrize("name", ["LogisticRegression", "NaiveBayes", "LeastSquaresClassifier"])
def test_two_inputs_show_regions_in_the_colours_of_their_points(name):
    X, y = np.array([[0.0, 0], [1, 1], [0, 9], [1, 10]]), ["_a", "_a", "b", "b"]
    figure = drawn(getattr(models, name)(), X, y)
    regions, points = figure.axes[0].images[0].get_array(), figure.axes[0].collections[0]
    for tint, colour in zip(regions[[0, -1], 150], points.get_facecolor()[[0, -1]], strict=True):
        assert_allclose((1 - tint) / np.sum(1 - tint), (1 - colour[:3]) / np.sum(1 - colour[:3]))
    assert {"_a", "b"} <= set(texts(figure))


def test_naive_bayes_with_gaps_or_categories():
    X, y = classes(2)
    X[0, 0] = np.nan
    assert len(drawn(models.NaiveBayes(), X, y).axes[0].collections[0].get_offsets()) == 89
    X, model = pd.DataFrame({"kind": y, "size": X[:, 0]}), models.NaiveBayes(discrete=["kind"])
    assert drawn(model, X, y).axes[0].get_title() == f"{model.score(X, y):.2%} correct"


@unconverged
@pytest.mark.parametrize(
    ("name", "data"),
    [("MLPRegressor", table(90, 1)), ("MLPClassifier", classes(2)), ("MLPClassifier", classes(3))],
)
def test_networks_show_their_loss(name, data):
    model = getattr(models, name)((4,), max_iter=5, early_stopping=True, random_state=0)
    (axes,) = [axes for axes in drawn(model, *data).axes if axes.get_ylabel() == "loss"]
    assert_allclose(axes.lines[0].get_ydata(), model.loss_curve_)
    assert_allclose(axes.lines[1].get_ydata(), model.validation_loss_curve_)
    assert_allclose(plot_loss(model).axes[0].lines[0].get_ydata(), model.loss_curve_)


def test_bad_input():
    X, y = table(30, 2)
    model, named = LinearRegression().fit(X, y), pd.DataFrame(X, columns=["a", "b"])
    classifier = models.NaiveBayes().fit(X, y > 6)
    for call, message in [
        (lambda: plot_fit(LinearRegression(), X, y), "not fitted"),
        (lambda: plot_fit(models.PCA(), X, y), "model is a PCA"),
        (lambda: plot_fit(model, X[:, :1], y), "X has 1 features"),
        (lambda: plot_fit(model, X, y[1:]), r"y has shape \(29,\)"),
        (lambda: plot_fit(model, X, X), "y has 2 targets; the model has 1"),
        (lambda: plot_fit(model, X, y * np.nan), "NaN"),
        (lambda: plot_fit(model, X, y, names=["a"]), "names has 1"),
        (lambda: plot_fit(LinearRegression().fit(named, y), named[["b", "a"]], y), "same order"),
        (lambda: plot_fit(classifier, X, np.full(30, 7)), "the label 7"),
        (lambda: plot_loss(model), "no loss curve"),
        (lambda: plot_band(model, X, y), "need a BayesianRegression"),
        (lambda: plot_band(BayesianRegression().fit(X, y), X, y), "2 inputs"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
