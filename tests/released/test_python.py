"""Python programs of a release run on today's package, and its package runs on today's library."""

import ast
import re

import pytest

from tests.released.releases import assert_kept
from tests.support.tree import TOP


def statements_of(tree, module):
    path = tree / "nic/python" / module.replace(".", "/")
    return ast.parse(
        (path / "__init__.py" if path.is_dir() else path.with_suffix(".py")).read_text()
    ).body


def find(tree, module, name):
    """Follows the package's imports, and returns the defining module and node, or None."""
    for node in statements_of(tree, module):
        if isinstance(node, ast.ClassDef | ast.FunctionDef) and node.name == name:
            return module, node
        if isinstance(node, ast.ImportFrom) and node.module.split(".")[0] == "weir":
            for alias in node.names:
                if (alias.asname or alias.name) == name:
                    return find(tree, node.module, alias.name)
    return None


def describe_function(node):
    """A caller depends on the order of parameters, their defaults, and which ones are required."""
    positional = [each.arg for each in node.args.posonlyargs + node.args.args]
    defaults = dict(zip(reversed(positional), reversed(node.args.defaults), strict=False))
    for each, default in zip(node.args.kwonlyargs, node.args.kw_defaults, strict=True):
        defaults[each.arg] = default
    decorators = set(map(ast.unparse, node.decorator_list))
    return {
        "positional": positional,
        "defaults": {name: ast.unparse(value) for name, value in defaults.items() if value},
        "required": " ".join(each for each in [*positional, *defaults] if not defaults.get(each)),
        "kind": dict.fromkeys(decorators & {"property", "classmethod", "staticmethod"}),
    }


def describe(tree, module, name):
    module, node = find(tree, module, name)
    if isinstance(node, ast.FunctionDef):
        return describe_function(node)
    found = {"bases": {}, "fields": [], "methods": {}}
    for base in map(ast.unparse, node.bases):
        if not base.startswith("_"):
            found["bases"][base] = None
        if find(tree, module, base):
            inherited = describe(tree, module, base)
            found["bases"] |= inherited["bases"]
            found["methods"] |= inherited["methods"]
            found["fields"] += inherited["fields"]
    for member in node.body:
        if isinstance(member, ast.AnnAssign) and not member.target.id.startswith("_"):
            found["fields"].append([member.target.id, member.value and ast.unparse(member.value)])
        elif isinstance(member, ast.FunctionDef) and not re.match("_[^_]", member.name):
            found["methods"][member.name] = describe_function(member)
    return found


def public_names(tree, module):
    """Reads the source, because importing weir.torch needs PyTorch."""
    (names,) = (
        ast.literal_eval(node.value)
        for node in statements_of(tree, module)
        if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == "__all__"
    )
    return {name: describe(tree, module, name) for name in names}


@pytest.mark.parametrize("module", ["weir", "weir.torch"])
def test_names_and_signatures_are_kept(release, module):
    assert_kept(public_names(release.source, module), public_names(TOP, module))


def test_released_programs_run_on_todays_package(python_checks):
    python_checks(TOP, {})


def test_the_released_package_runs_with_ranks_trees(release, python_checks):
    python_checks(release.source, {"WEIR_RANK_TREES": "auto"})


def test_the_released_package_runs_on_todays_library(release, python_checks):
    python_checks(release.source, {})
