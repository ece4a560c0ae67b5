"""The package's layers import only downwards, and its folders and annotations stay readable."""

import ast
import collections
from pathlib import Path

import pyad

PACKAGE = Path(pyad.__file__).parent
MODULES = {
    ".".join(path.relative_to(PACKAGE).with_suffix("").parts): ast.parse(path.read_text("utf-8"))
    for path in sorted(PACKAGE.rglob("*.py"))
}

# From the bottom up. A module belongs to the longest entry that its name starts with, and may
# import from its own row and from those before it.
LAYERS = [
    "_core errors wrappers params",
    "support rule_table",
    "recording",
    "options",
    "jit code_cache",
    "tracing",
    "library.base",
    "library.numpy",
    "library.linalg",
    "library.python",
    "library.scipy",
    "library.implicit",
    "library.stiff",
    "library",
    "polyfills",
    "record.syntax",
    "record.state",
    "record.control_flow",
    "record.foreign",
    "record.effects",
    "record.python",
    "record",
    "record.numba record.labelled",
    "call.arguments",
    "call._fast",
    "call.plan",
    "call.run call",
    "operators",
    "mpi.transport",
    "mpi",
    "embedding",
    "diagnosis",
    "exporting",
    "interop pickling testing debug",
    "__init__",
]
HEIGHTS = {name: height for height, row in enumerate(LAYERS) for name in row.split()}


def height_of(module):
    parts = module.split(".")
    prefixes = (".".join(parts[:k]) for k in range(len(parts), 0, -1))
    return next((HEIGHTS[name] for name in prefixes if name in HEIGHTS), HEIGHTS["__init__"])


def imports_in(node, scope=""):
    """Each name that is imported from pyad, with the innermost function or `if` around it."""
    for child in ast.iter_child_nodes(node):
        names = []
        if isinstance(child, ast.ImportFrom):
            names = [f"{child.module}.{alias.name}" for alias in child.names]
        elif isinstance(child, ast.Import):
            names = [alias.name for alias in child.names]
        elif isinstance(child, ast.Call) and ast.unparse(child.func).endswith("import_module"):
            names = [ast.unparse(child.args[0]).removeprefix("f").strip("'")]
        yield from ((name[5:], scope) for name in names if name.partition(".")[0] == "pyad")
        if isinstance(child, ast.FunctionDef):
            yield from imports_in(child, child.name)
        else:
            is_typing = isinstance(child, ast.If) and ast.unparse(child.test) == "TYPE_CHECKING"
            yield from imports_in(child, "TYPE_CHECKING" if is_typing else scope)


def is_exception(module, imported, scope):
    return (
        (module.startswith("record.state.") and scope == "TYPE_CHECKING")
        or (module.startswith("polyfills.") and imported in ("", *pyad.__all__))
        or (scope == "__reduce__" and imported.startswith("pickling"))
    )


def test_layers_import_only_downwards():
    upward = [
        f"{module} -> {imported or 'pyad'}"
        for module, tree in MODULES.items()
        for imported, scope in imports_in(tree)
        if height_of(imported) > height_of(module) and not is_exception(module, imported, scope)
    ]
    assert upward == []


def test_no_folder_has_more_than_thirty_modules():
    sizes = collections.Counter(module.rpartition(".")[0] for module in MODULES)
    assert {folder: size for folder, size in sizes.items() if size > 30} == {}


def test_outside_the_library_most_parameters_have_a_type():
    annotations = [
        ast.unparse(node.annotation)
        for module, tree in MODULES.items()
        if not module.startswith("library.")
        for node in ast.walk(tree)
        if isinstance(node, ast.arg) and node.annotation
    ]
    assert annotations.count("Any") <= len(annotations) / 4
