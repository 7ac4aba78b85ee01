"""The rules of docs/architecture.md that a program can check."""

import ast
import collections
import graphlib
import re
from pathlib import Path

import grimp

import gkjax
from gkjax.core.findings import catalogue, entries
from gkjax.sim.engines import ENGINES

PACKAGE = Path(gkjax.__file__).parent
TESTS = Path(__file__).parents[1]
SOURCES = {file.relative_to(PACKAGE).as_posix(): file.read_text() for file in PACKAGE.rglob("*.py")}
TREES = {name: ast.parse(text) for name, text in SOURCES.items()}


def test_few_modules_are_fragments():
    short = [name for name, text in SOURCES.items() if len(text.splitlines()) <= 60]
    assert len(short) <= 0.15 * len(SOURCES), short


def test_no_public_class_name_is_used_twice():
    homes = collections.defaultdict(list)
    for name, tree in TREES.items():
        for node in tree.body:
            if isinstance(node, ast.ClassDef) and not node.name.startswith("_"):
                homes[node.name].append(name)
    assert {name: files for name, files in homes.items() if len(files) > 1} == {}


def test_the_import_graph_has_no_cycle():
    """Imports inside functions count too. Those for type checkers alone do not, since they never run."""
    graph = grimp.build_graph("gkjax", exclude_type_checking_imports=True, cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len(list(graphlib.TopologicalSorter(imports).static_order())) == len(graph.modules)


def test_every_public_function_and_class_has_a_docstring():
    missing = []
    for name, tree in TREES.items():
        classes = [node for node in tree.body if isinstance(node, ast.ClassDef) and not node.name.startswith("_")]
        for node in (*tree.body, *(member for owner in classes for member in owner.body)):
            defines = isinstance(node, ast.ClassDef | ast.FunctionDef)
            if defines and not node.name.startswith("_") and not ast.get_docstring(node):
                missing.append(f"{name}: {node.name}")
    assert missing == []


def test_no_code_outside_the_engines_asks_for_one_by_name():
    asking = []
    for name, tree in TREES.items():
        for node in ast.walk(tree):
            if isinstance(node, ast.Compare) and not name.startswith("sim/engines/"):
                words = {part.value for part in ast.walk(node) if isinstance(part, ast.Constant)}
                if words & (ENGINES.keys() - {"gymnasium"}):
                    asking.append(f"{name}:{node.lineno}")
    assert asking == []


def test_findings_are_worded_only_in_the_catalogue():
    elsewhere = [name for name, text in SOURCES.items() if re.search(r"\bFinding\(\s*[\"']", text)]
    assert elsewhere == []
    assert all(entry.meaning.endswith(".") and entry.next_step.endswith(".") for entry in entries())


def test_a_test_names_every_finding():
    named = set(re.findall(r"\w+", "".join(file.read_text() for file in TESTS.rglob("*.py"))))
    assert catalogue().keys() - named == set()
