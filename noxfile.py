"""Checks for xinit. `nox` runs all but `bench` and `gpu`."""

import shutil
from pathlib import Path

import nox

PROJECT = nox.project.load_toml("pyproject.toml")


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
    """Run the tests with the oldest version of everything that xinit declares."""
    extras = PROJECT["project"]["optional-dependencies"]
    declared = PROJECT["project"]["dependencies"] + [
        each for name in extras.keys() - {"cuda12"} for each in extras[name]
    ]
    session.install("-e.", *group("test"), *(requirement.replace(">=", "==") for requirement in declared))
    session.run("pytest", *session.posargs)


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
def gpu(session):
    """Run the GPU tests and the GPU benchmark."""
    session.install("-e.", *group("test"), *group("bench"), "cupy-cuda13x[ctk]", "jax[cuda13]")
    session.run("python", "-c", "import cupy; cupy.zeros(1)")  # without a GPU, fail instead of skipping
    session.run("pytest", "-m", "gpu", *session.posargs)
    session.run("python", "-m", "benchmarks", "--gpu")
