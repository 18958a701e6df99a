"""Follow signals and gradients through five tanh layers, after Glorot and Bengio (2010).

Usage: python examples/signals.py [figure.png]
"""

import sys
from functools import partial

import numpy as np
from matplotlib.figure import Figure

import xinit

WIDTH, DEPTH, BATCH = 1000, 5, 300
STARTS = {
    "U(±1/√n)": partial(xinit.uniform, low=-(WIDTH**-0.5), high=WIDTH**-0.5),
    "Xavier": xinit.xavier_uniform,
}


def propagate(initializer):
    """Return each layer's activations, its gradients, and the mean singular value of its Jacobian."""
    rng = np.random.default_rng(0)
    weights = [initializer((WIDTH, WIDTH), rng=rng) for _ in range(DEPTH)]
    signal, activations = xinit.uniform((BATCH, WIDTH), rng=rng), []
    for weight in weights:
        activations.append(signal := np.tanh(signal @ weight))

    gradient, gradients, singular_values = xinit.normal((BATCH, WIDTH), rng=rng), [], []
    for weight, activation in zip(weights[::-1], activations[::-1], strict=True):
        slope = 1 - activation**2
        gradients.insert(0, gradient * slope)
        singular_values.insert(0, np.linalg.svdvals(weight * slope[0]).mean())
        gradient = gradients[0] @ weight.T
    return activations, gradients, singular_values


figure = Figure(figsize=(9, 5.5), layout="constrained")
for row, (name, initializer) in zip(figure.subplots(2, 2, sharey="col"), STARTS.items(), strict=True):
    activations, gradients, singular_values = propagate(initializer)
    print(f"{name}: mean singular value by layer:", *(f"{value:.2f}" for value in singular_values))
    panels = [("activations", activations, 1), ("gradients", gradients, 2)]
    for axes, (title, layers, reach) in zip(row, panels, strict=True):
        for number, values in enumerate(layers, 1):
            axes.hist(
                values.ravel(),
                101,
                range=(-reach, reach),
                density=True,
                histtype="step",
                label=f"layer {number}",
            )
        axes.set(title=f"{name}: {title}", ylabel="density")
row[0].legend()
figure.savefig(sys.argv[1] if sys.argv[1:] else "signals.png")
