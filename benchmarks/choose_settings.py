"""Score the study's candidate settings on digits held out from the training set.

    python benchmarks/choose_settings.py [classic] [bayes] [squares] [directions] [descent] [reader]
    python benchmarks/choose_settings.py photographs FASHION_MNIST_FOLDER

The test set is never used. The choices are the constants in accel/study.py and accel/digits/.
"""

import sys
from itertools import product

import numpy as np

import accel
from accel import study
from accel.digits import DigitClassifier, drawn_digits
from accel.digits.description import Description
from accel.digits.quadratic import ALPHA, GAIN, HEAD_START, QuadraticRecipe, ranked_pairs
from accel.features import deskew, direction_histograms, hog, shape_features
from accel.models import PCA, KernelClassifier, LeastSquaresClassifier, NaiveBayes

FOLD = 10_000


def held_out(model, table, labels):
    """Accuracy on the last 10,000 training digits, after fitting to the others."""
    return model.fit(table[:-FOLD], labels[:-FOLD]).score(table[-FOLD:], labels[-FOLD:])


def classic(images, labels):
    upright = deskew(images)
    shape, moments = shape_features(upright), study.moment_columns(upright)
    for cells in (4, 5, 7):
        gradients = hog(upright, **study.hog_options(images.shape[1:], cells))
        table = study.side_by_side(*shape, gradients, moments)
        for bins, floor in [*product([16], (1e-4, 0.01, 0.1, 0.3, 1)), (8, 0.3), (32, 0.3)]:
            score = held_out(study.classic_model(bins=bins, floor=floor), table, labels)
            print(f"{cells=} {bins=} {floor=}: {score:.2%}")


def bayes(images, labels):
    histograms = direction_histograms(images)
    scores = PCA(80).fit(histograms[:-FOLD]).transform(histograms)
    tables = {"histograms": histograms} | {
        f"{k} components": scores[:, :k] for k in (30, 40, 50, 80)
    }
    for (name, table), floor in product(tables.items(), (1e-4, 0.5, 1, 1.5)):
        print(f"{name}, {floor=}: {held_out(NaiveBayes(variance_floor=floor), table, labels):.2%}")


def over_folds(terms, labels, alphas):
    """Accuracy over six folds, for one has too few mistakes to tell these settings apart.

    This is the classifier's ridge regression, solved from products that are formed only once.
    """
    terms -= terms.mean(axis=0, dtype="float64").astype("float32")
    folds = np.split(terms, 6), np.split(np.eye(10, dtype="float32")[labels] - 0.1, 6)
    sums = [((X.T @ X).astype("float64"), X.T @ Y) for X, Y in zip(*folds, strict=True)]
    gram, cross = (sum(parts) for parts in zip(*sums, strict=True))
    for alpha in alphas:
        ridge = gram + alpha * np.eye(len(gram))
        scores = [
            X @ np.linalg.solve(ridge - own_gram, cross - own_cross).astype("float32")
            for X, (own_gram, own_cross) in zip(folds[0], sums, strict=True)
        ]
        yield f"{alpha=}: {np.mean(np.concatenate(scores).argmax(axis=1) == labels):.3%}"


def squares(images, labels):
    histograms = direction_histograms(images)
    pca, alphas = PCA(200).fit(histograms), (0.01, 0.03, 0.1, 0.3)
    candidates = {"all pairs of 40": (np.array(np.triu_indices(40)), GAIN)}
    for count, start, gain in [
        *product((600, 900, 1200), [HEAD_START], [GAIN]),
        *product([900], (5, 20), [GAIN]),
        *product([900], [HEAD_START], (2, 8)),
    ]:
        candidates[f"{count=} {start=} {gain=}"] = ranked_pairs(200, count, start), gain
    for name, (pairs, gain) in candidates.items():
        terms = QuadraticRecipe(pca, pairs, gain).terms(histograms)
        print(name, *over_folds(terms, labels, alphas), sep="; ")


def directions(images, labels):
    model = DigitClassifier()
    for count, grid, sigma in (
        (12, 6, None),
        (8, 6, None),
        (12, 5, None),
        (12, 6, 1.8),
        (12, 6, 2.7),
    ):
        histograms = direction_histograms(images, count, (grid, grid), sigma=sigma)
        terms = QuadraticRecipe.of(histograms, model.n_products).terms(histograms)
        print(f"{count} directions, {grid=} {sigma=}", *over_folds(terms, labels, [model.alpha]))


def descent(images, labels):
    histograms = direction_histograms(images)
    recipe = QuadraticRecipe.of(histograms[:-FOLD], DigitClassifier().n_products)
    terms = recipe.terms(histograms)
    for tol in (10, 1, 0.1, 0.01):
        inner = LeastSquaresClassifier(alpha=ALPHA, solver="gradient", tol=tol)
        inner.fit(terms[:-FOLD], labels[:-FOLD])
        score, loss = inner.score(terms[-FOLD:], labels[-FOLD:]), inner.loss_curve_[-1]
        print(f"{tol=}: {score:.2%} after {inner.n_iter_} steps, at a loss of {loss:.6f}")


def reader(images, labels):
    """The saved model, by the held-out digits that it gets wrong or is unsure of."""
    drawn, drawn_labels = drawn_digits()
    train = np.concatenate([images[:-FOLD], drawn]), np.append(labels[:-FOLD], drawn_labels)
    for products, alpha in ((900, 0.03), (2500, 0.03), (2500, 0.1), (4000, 0.1)):
        model = DigitClassifier(n_products=products, alpha=alpha).fit(*train)
        true = model.predict_proba(images[-FOLD:])[np.arange(FOLD), labels[-FOLD:]]
        print(f"{products=} {alpha=}: {np.sum(true < 0.5)} of {FOLD:,}")


def photographs(images, labels):
    for recipe in ((12, (9, 9), 0.5), (12, (9, 9), 1), (8, (9, 9), 0.5), (12, (7, 7), 0.5)):
        score = held_out(KernelClassifier(), Description(*recipe).of(images), labels)
        print(f"{recipe}: {score:.2%}")


if __name__ == "__main__":
    if sys.argv[1:2] == ["photographs"]:
        photographs(*accel.load_mnist(sys.argv[2])[:2])
    digits = accel.load_mnist()
    for step in (classic, bayes, squares, directions, descent, reader):
        if step.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            print(f"# {step.__name__}")
            step(digits.train_images, digits.train_labels)
