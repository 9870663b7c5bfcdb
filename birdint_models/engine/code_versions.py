"""Hashes the code that builds a table, so that a code change invalidates the table.

The hash covers every top-level definition in this package that the build function references,
directly or transitively, and every SQL file whose stem appears in them as a string. Comments,
docstrings and annotations are excluded.
"""

import ast
import hashlib
import inspect
import re
from collections.abc import Callable, Container, Iterator
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from birdint_models.engine.queries import index_sql_files, read_sql

PACKAGE = "birdint_models"
PACKAGE_PARENT = Path(__file__).parents[2]

# Keyword arguments of a declaration that cannot affect a table's rows.
DOCUMENTATION_KEYWORDS = {
    "check_inputs",
    "counts_description",
    "full_name",
    "list_credits",
    "terms_of_use",
}


class Definition(NamedTuple):
    module: str
    node: ast.stmt


class ParsedModule(NamedTuple):
    statements: list[ast.stmt]
    definitions: dict[str, list[ast.stmt]]  # keyed by bound name
    imports: dict[str, tuple[str, str]]  # local name -> (source module, original name)


@cache
def compute_code_version(build: Callable, table_name: str) -> str:
    python_sources, sql_names = collect_sources(build, table_name)
    sql_sources = (re.sub(r"(?m)^\s*--.*\n", "", read_sql(name)) for name in sorted(sql_names))
    text = "\n".join([*sorted(python_sources), *sql_sources])
    return hashlib.sha256(text.encode()).hexdigest()[:16]


@cache
def hash_package_files(*patterns: str) -> str:
    paths = sorted(path for glob in patterns for path in (PACKAGE_PARENT / PACKAGE).glob(glob))
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()


def collect_sources(build: Callable, table_name: str) -> tuple[list[str], set[str]]:
    """Return the normalised source of each reachable definition, and the SQL file stems."""
    build = inspect.unwrap(build)
    function = build.func if isinstance(build, partial) else build
    module = _parse_module(function.__module__)
    pending = [
        Definition(function.__module__, node)
        for node in (module.statements if module else ())
        if node.lineno <= function.__code__.co_firstlineno <= (node.end_lineno or 0)
    ]
    visited: dict[Definition, str] = {}
    string_constants = {table_name}
    while pending:
        if (definition := pending.pop()) not in visited:
            visited[definition], references, new_constants = _analyse_definition(definition)
            pending += references
            string_constants |= new_constants
    return list(visited.values()), string_constants & index_sql_files().keys()


@cache
def _analyse_definition(definition: Definition) -> tuple[str, list[Definition], set[str]]:
    """Return the normalised source, referenced definitions and string constants."""
    names, string_constants = set(), set()
    if isinstance(definition.node, ast.Assign) and isinstance(
        call := definition.node.value, ast.Call
    ):
        call.keywords = [
            keyword for keyword in call.keywords if keyword.arg not in DOCUMENTATION_KEYWORDS
        ]
    # Annotations are stripped but still traversed: they reference classes whose methods run.
    for node in ast.walk(definition.node):
        if isinstance(node, ast.FunctionDef | ast.ClassDef) and ast.get_docstring(node):
            node.body = node.body[1:] or [ast.Pass()]
        match node:
            case ast.FunctionDef():
                node.returns = None
            case ast.arg():
                node.annotation = None
            case ast.AnnAssign():
                node.annotation = ast.Constant(None)
            case ast.Name():
                names.add(node.id)
            case ast.Constant(value=str() as text):
                string_constants.add(text)
    references = [
        reference for name in names for reference in _resolve_name(definition.module, name)
    ]
    return ast.unparse(definition.node), references, string_constants


def _resolve_name(module_name: str, name: str) -> Iterator[Definition]:
    if submodule := _parse_module(f"{module_name}.{name}"):
        yield from (Definition(f"{module_name}.{name}", node) for node in submodule.statements)
    elif module := _parse_module(module_name):
        for node in module.definitions.get(name, ()):
            # A dependency's code affects this table only through its rows' data version.
            if not _is_step_declaration(node):
                yield Definition(module_name, node)
        if name in module.imports:
            yield from _resolve_name(*module.imports[name])


def _is_step_declaration(node: ast.stmt) -> bool:
    match node:
        case ast.Assign(value=ast.Call(func=ast.Name(id="Step" | "declare_result_step"))):
            return True
    return False


@cache
def _parse_module(name: str) -> ParsedModule | None:
    """Return None if `name` is a package or lies outside `PACKAGE`."""
    path = PACKAGE_PARENT / f"{name.replace('.', '/')}.py"
    if not (name.startswith(f"{PACKAGE}.") and path.is_file()):
        return None
    source = path.read_text(encoding="utf-8")
    tree = ast.parse(source)
    module = ParsedModule([], {}, {})
    # Many imports are function-local. A regex search is much faster than an AST walk.
    for source_module, names in re.findall(rf"from ({PACKAGE}[\w.]*) import (\([^)]*|.*)", source):
        for original, alias in re.findall(r"(\w+)(?: as (\w+))?", names):
            module.imports[alias or original] = source_module, original
    for node in tree.body[bool(ast.get_docstring(tree)) :]:
        if not isinstance(node, ast.Import | ast.ImportFrom):
            module.statements.append(node)
            for bound_name in _list_bound_names(node, module.definitions):
                module.definitions.setdefault(bound_name, []).append(node)
    return module


def _list_bound_names(node: ast.stmt, defined_names: Container[str]) -> list[str]:
    """Return the names whose definitions include `node`.

    A call such as `function.defvjp(...)` belongs to `function`. A subclass also belongs to its base
    class, because a registry can reach it without referencing its name.
    """
    match node:
        case ast.FunctionDef():
            return [node.name]
        case ast.ClassDef():
            return [
                node.name,
                *(name for name in map(ast.unparse, node.bases) if name in defined_names),
            ]
        case ast.Expr(value=ast.Call(func=ast.Attribute(value=ast.Name(id=name)))):
            return [name]
    names = (child for child in ast.walk(node) if isinstance(child, ast.Name))
    return [name.id for name in names if isinstance(name.ctx, ast.Store)]
