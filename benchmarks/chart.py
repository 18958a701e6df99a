"""The chart in docs/performance.md."""

from matplotlib.figure import Figure

SHOWN = ("xavier_uniform", "xavier_normal", "truncated_normal", "orthogonal 2048", "sparse 4096", "zeros")
CONTENDERS = ("xinit", "NumPy", "PyTorch", "JAX", "JAX philox", "randompack", "fill")


def draw(rows, path):
    figure = Figure(figsize=(10, 5), layout="constrained")
    shown = (row for row in rows if row["case"].startswith(SHOWN))
    for axes, row in zip(figure.subplots(2, 3).flat, shown, strict=True):
        names = [name for name in CONTENDERS if name in row]
        bars = axes.barh(names, [row[name] for name in names], color=["C0"] + ["0.7"] * (len(names) - 1))
        axes.bar_label(bars, fmt="%.3g", padding=2)
        axes.set_title(row["case"], fontsize=10, loc="right")
        axes.set(xticks=[], xmargin=0.2, ylim=(len(CONTENDERS) - 0.5, -0.5))
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    figure.supxlabel("ns per float32 element; shorter is faster")
    figure.savefig(path, dpi=100)
