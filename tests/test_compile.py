"""`smoothgram compile`, and the tour by which it finds the kernels."""

import ast
import importlib
import pkgutil
from pathlib import Path

import pytest

import smoothgram
from smoothgram.cli import compiling
from smoothgram.jit.declared import Declared


def names_in_python_code(node, parent_source=""):
    """The names and attributes that are read outside kernels."""
    decorators = {ast.unparse(item) for item in getattr(node, "decorator_list", [])}
    is_wrapped = isinstance(node, ast.FunctionDef) and f"kernel({node.name})" in parent_source
    if not decorators & {"kernel", "inline"} and not is_wrapped:
        if isinstance(node, ast.Name | ast.Attribute):
            yield ast.unparse(node)
        source = ast.unparse(node) if isinstance(node, ast.FunctionDef) else ""
        for child in ast.iter_child_nodes(node):
            yield from names_in_python_code(child, source)


def kernels_called_from_python():
    for found in pkgutil.walk_packages(smoothgram.__path__, "smoothgram."):
        module = importlib.import_module(found.name)
        tree = ast.parse(Path(module.__file__).read_bytes())
        scope = dict(vars(module))
        for node in ast.walk(tree):  # imports inside functions too
            if isinstance(node, ast.ImportFrom) and node.module.startswith("smoothgram."):
                source = importlib.import_module(node.module)
                scope |= {a.asname or a.name: getattr(source, a.name, None) for a in node.names}
        for name in names_in_python_code(tree):
            head, _, attribute = name.partition(".")
            value = getattr(scope.get(head), attribute, None) if attribute else scope.get(head)
            if isinstance(value, Declared):
                yield f"{value.function.__module__}.{value.function.__qualname__}"


def test_the_tour_reaches_every_kernel_that_python_calls(run, monkeypatch):
    pytest.importorskip("pyarrow")
    toured, run_tour = {}, compiling.run_tour
    monkeypatch.setattr(compiling, "run_tour", lambda *a: toured.update(run_tour(*a)) or toured)
    assert "kernels for this processor" in run("compile").out
    called = set(kernels_called_from_python())
    assert len(called) > 80
    assert sorted(called - set(toured.values())) == [], "use these in cli/tour.py"


def test_kernel_methods_of_one_name_take_the_same_number_of_arguments():
    """Otherwise compiling fails, but only in a process that compiles both."""
    modules = pkgutil.walk_packages(smoothgram.__path__, "smoothgram.")
    members = [item for one in modules for item in vars(importlib.import_module(one.name)).values()]
    arities = {
        (name, method.function.__code__.co_argcount)
        for owner in members
        if isinstance(owner, type)
        for name, method in vars(owner).items()
        if isinstance(method, Declared)
    }
    assert ("find", 5) in arities
    assert set(dict(arities).items()) == arities


def test_a_level_that_this_machine_cannot_run_is_refused(run):
    run("compile", "--cpu", "pentium", fails="generic")
