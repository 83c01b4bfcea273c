"""The layout of the package, and its other backend."""

import ast
import graphlib
import pathlib

from cases import run_python

import hinton_recipes as hr

ROOT = pathlib.Path(hr.__file__).parent
TIERS = [
    "_checks _efforts _optimizers _saving _seeds backend rules tables",
    "data distribute layers objectives optimizers schedules",
    "initializers inspection plans",
    "auditing models monte_carlo pretraining",
    "callbacks planning",
    "training",
    "comparison estimators tuning",
]


def module_name(path):
    return ".".join(path.relative_to(ROOT.parent).with_suffix("").parts)


def imports():
    """Returns, for each module of the package, the others that it imports."""
    paths = {module_name(p).removesuffix(".__init__"): p for p in ROOT.rglob("*.py")}
    found = {name: set() for name in paths}
    for name, path in paths.items():
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom):
                for alias in node.names:
                    full = f"{node.module}.{alias.name}"
                    found[name] |= {full if full in paths else node.module} & set(paths)
    del found["hinton_recipes"]
    return found


def tier(module):
    return next(
        n for n, names in enumerate(TIERS) if module.split(".")[1] in names.split()
    )


def test_no_module_imports_from_a_higher_tier_and_there_is_no_cycle():
    graph = imports()
    upward = [(a, b) for a in graph for b in graph[a] if tier(b) > tier(a)]

    assert not upward
    graphlib.TopologicalSorter(graph).prepare()


def test_no_exported_function_shadows_a_module():
    functions = {name for name in hr.__all__ if callable(getattr(hr, name))}

    assert not functions & {path.stem for path in ROOT.iterdir()}


def test_importing_prints_nothing_and_leaves_the_slow_parts_for_later(tmp_path):
    code = """
import contextlib, io, sys, keras
with contextlib.redirect_stdout(io.StringIO()) as out, contextlib.redirect_stderr(out):
    import hinton_recipes
slow = {"keras_tuner", "hinton_recipes.estimators"}
print(repr(out.getvalue()), slow & {*sys.modules})
"""

    assert run_python("-c", code, cwd=tmp_path).split() == ["''", "set()"]
    assert not list(tmp_path.iterdir())
