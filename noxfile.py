"""Checks for xinit. `nox` runs all but `bench`, `zoo` and `gpu`."""

import shutil
from pathlib import Path

import nox

PROJECT = nox.project.load_toml("pyproject.toml")
FOR_OLDEST_TESTS = ["array-api-strict", "equinox", "flax", "peft", "pytest", "scipy", "transformers"]
OLDEST_TESTS = [
    *(f"tests/test_{name}.py" for name in ("stream", "equal_bits", "rngs", "tree", "keras_drop_in")),
    *(f"tests/test_{name}.py" for name in ("torch_drop_in", "init_module", "build", "check_torch")),
    *(f"tests/test_{name}.py" for name in ("jax", "twins", "check_jax")),
    # In PyTorch 2.7, FSDP2 on the CPU trains unlike an unsharded model, and `export` words its own refusal.
    "-k=not tensorflow and not ranks and not export",
]


def group(name):
    return nox.project.dependency_groups(PROJECT, name)


@nox.session
def lint(session):
    """Run ruff on all code, and check the order of the layers."""
    session.install("ruff", "import-linter")
    session.run("lint-imports", "--no-cache", env={"PYTHONPATH": "src"})
    session.run("ruff", "check")
    session.run("ruff", "format", "--check")


@nox.session
def typecheck(session):
    """Run strict mypy on the source."""
    session.install("mypy", "numpy")
    session.run("mypy")


@nox.session
def tests(session):
    """Run the tests. Arguments after `--` go to pytest."""
    session.install("-e.", *group("test"))
    session.run("pytest", *session.posargs)


@nox.session
def minimums(session):
    """Run the tests that lean most on other libraries, with the oldest declared version of each."""
    extras = PROJECT["project"]["optional-dependencies"]
    declared = PROJECT["project"]["dependencies"] + [
        each for name in extras.keys() - {"cuda12"} for each in extras[name]
    ]
    floors = [requirement.split(",")[0].replace(">=", "==") for requirement in declared]
    # PyPI has an old PyTorch only as a CUDA build, of several GB. It runs on the CPU all the same.
    session.install("--no-compile", "-e.", *floors, *FOR_OLDEST_TESTS)
    # The old libraries use parts of each other that are deprecated.
    session.run("pytest", "-W", "ignore::DeprecationWarning", *(session.posargs or OLDEST_TESTS))


@nox.session
def docs(session):
    """Build the manual into build/docs."""
    session.install("-e.", *group("docs"))
    session.run(
        "sphinx-build", "--fail-on-warning", "--fresh-env", "docs", "build/docs", env={"KERAS_BACKEND": "jax"}
    )


@nox.session
def build(session):
    """Install a wheel, an sdist and the git HEAD in turn, and run the example from outside the checkout."""
    root, outside = Path.cwd(), Path(session.create_tmp()).resolve()
    shutil.rmtree("dist", ignore_errors=True)
    session.install("build")
    session.run("python", "-m", "build")
    session.chdir(outside)
    for source in [*(root / "dist").iterdir(), f"git+{root.as_uri()}"]:
        session.install(str(source))
        session.run("python", shutil.copy(root / "examples/network.py", outside))
        session.run("python", "-m", "pip", "uninstall", "--yes", "--quiet", "xinit")


@nox.session(default=False)
def bench(session):
    """Run the benchmarks. Arguments after `--` choose sections."""
    session.install("-e.", *group("bench"))
    session.run("python", "-m", "benchmarks", *session.posargs)


@nox.session(default=False)
def zoo(session):
    """Compare `build` with plain construction over model libraries. Arguments after `--` choose them."""
    session.install("-e.", *group("zoo"))
    session.run("python", "tests/zoo.py", *session.posargs)


@nox.session(default=False)
def gpu(session):
    """Run the GPU tests and the GPU benchmark."""
    session.install("-e.", *group("test"), "randompack", "cupy-cuda13x[ctk]", "jax[cuda13]")
    session.run("python", "-c", "import cupy; cupy.zeros(1)")  # without a GPU, fail instead of skipping
    session.run("pytest", "-m", "gpu", *session.posargs)
    session.run("python", "-m", "benchmarks", "--gpu")
