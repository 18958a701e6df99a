"""Train a deep tanh MLP on scikit-learn's digits from two starts, and plot the loss.

Usage: python examples/digits.py [figure.png]
"""

import sys

import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import load_digits
from sklearn.neural_network import MLPClassifier

import xinit

STARTS = {
    "U(±1/√n)": lambda x, *, rng: xinit.uniform(x, -(len(x) ** -0.5), len(x) ** -0.5, rng=rng),
    "Xavier": xinit.xavier_uniform,
}
images, labels = load_digits(return_X_y=True)
images /= 16


def train(initializer, epochs=40):
    model = MLPClassifier([64] * 8, "tanh", solver="sgd", learning_rate_init=0.05, momentum=0, batch_size=64)
    model.set_params(random_state=np.random.RandomState(0))
    model.partial_fit(images, labels, classes=range(10))  # allocates the weights
    model.coefs_ = xinit.init_tree(model.coefs_, {"*": initializer}, rng=0)
    model.intercepts_ = xinit.init_tree(model.intercepts_, {"*": xinit.zeros}, rng=0)
    return [model.partial_fit(images, labels).loss_ for _ in range(epochs)]


figure = Figure(figsize=(6, 3.5), layout="constrained")
axes = figure.subplots()
for name, initializer in STARTS.items():
    losses = train(initializer)
    print(f"{name}: final loss {losses[-1]:.3f}")
    axes.plot(range(1, len(losses) + 1), losses, label=name)
axes.set(xlabel="epoch", ylabel="training loss", title="Eight tanh layers of 64 units, plain SGD")
axes.legend()
figure.savefig(sys.argv[1] if sys.argv[1:] else "digits.png")
