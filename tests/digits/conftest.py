import numpy as np
import pytest

from accel.digits import DigitClassifier, drawn_digits


@pytest.fixture(scope="session")
def reader(mnist):
    """A small model like the one that `accel mnist --save` stores."""
    images, labels = drawn_digits(1500)
    images = np.concatenate([mnist.train_images[:6000], images])
    return DigitClassifier(n_products=300).fit(images, np.append(mnist.train_labels[:6000], labels))


@pytest.fixture(scope="session")
def clear(reader, mnist):
    """Held-out digits that it reads well as arrays: `clear("72")` gives two images."""
    images, labels = mnist.train_images[50_000:51_000], mnist.train_labels[50_000:51_000]
    sure = reader.predict_proba(images)[np.arange(1000), labels]
    best = [images[np.argsort(-sure * (labels == digit))[:12]] for digit in range(10)]
    return lambda text: [best[int(digit)][k] for k, digit in enumerate(text)]
