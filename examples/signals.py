"""Follow signals and gradients through 30 layers from four starts, after Glorot and Bengio (2010).

Usage: python examples/signals.py [figure.png]
"""

import sys
from functools import partial

from matplotlib.figure import Figure

import xinit

WIDTH, DEPTH = 256, 30
STARTS = {
    "tanh, U(±1/√n)": ("tanh", partial(xinit.uniform, low=-(WIDTH**-0.5), high=WIDTH**-0.5)),
    "tanh, Xavier": ("tanh", xinit.xavier_uniform),
    "ReLU, Xavier": ("relu", xinit.xavier_uniform),
    "ReLU, Kaiming": ("relu", xinit.kaiming_uniform),
}

figure = Figure(figsize=(9, 3.5), layout="constrained")
axes = figure.subplots(1, 2, sharey=True)
key = xinit.Key(0)
for name, (activation, initializer) in STARTS.items():
    weights = [initializer((WIDTH, WIDTH), layout="oi", rng=key.fold(n)) for n in range(DEPTH)]
    report = xinit.check(weights, activation=activation, layout="oi")
    report.plot(axes, label=name)
    verdict = ", ".join(problem.kind for problem in report.problems) or "sound"
    print(f"{name}: {verdict}; the last layer's std is {report.layers[-1].output_std:.2g}")
figure.savefig(sys.argv[1] if sys.argv[1:] else "signals.png")
