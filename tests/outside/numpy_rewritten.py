"""Runs NumPy's own tests of one topic on Arrays: `python tests/outside/numpy_rewritten.py TOPIC`.

The methods of ndarrays and ufuncs cannot be patched. So NumPy's test files are copied to a
temporary folder, with each use of the topic's names rewritten to come here. A call on dtypes or
classes that gpured lacks is left to NumPy, and a test that never reaches gpured is skipped.
Further arguments go to pytest, and the Arrays are on the default device.
"""

import ast
import functools
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest

import gpured as gr
from gpured import _core

TOPICS = {
    "reductions": """
        sum prod min max amin amax any all argmin argmax mean var std ptp average count_nonzero
        nansum nanprod nanmin nanmax nanargmin nanargmax nanmean nanvar nanstd vecdot allclose
        array_equal reduce
    """,
    "scans": "cumsum cumprod nancumsum nancumprod cumulative_sum cumulative_prod accumulate",
    "indexing": """
        take put take_along_axis put_along_axis nonzero flatnonzero argwhere compress at reduceat
    """,
    "methods": """
        argpartition argsort astype choose clip conj conjugate copy diagonal dot fill flatten item
        partition ravel repeat reshape round searchsorted sort squeeze swapaxes tobytes tolist trace
        transpose view
    """,
}
FILES = """
    _core/api _core/item_selection _core/multiarray _core/numeric _core/regression _core/ufunc
    _core/umath lib/function_base lib/nanfunctions lib/shape_base
""".split()
FILES_OF_SUBSCRIPTS = ["_core/indexing", "_core/indexerrors"]
GIVE_ARRAYS = "astype copy reshape squeeze swapaxes transpose view".split()  # Even with no axes.
CHANGE_THEIR_ARRAY = "at fill partition put put_along_axis sort __setitem__".split()

calls = []


# --- What the rewritten tests call ---


def is_plain(x):
    return type(x) is np.ndarray and _core.dtype_id(x.dtype) >= 0


def is_ours(name, first, args, kwargs):
    others = [x for x in (*args, *kwargs.values()) if isinstance(x, np.ndarray)]
    dtype = args[0] if args and name in ("astype", "view") else kwargs.get("dtype")
    if not all(map(is_plain, (first, *others))) or not is_plain(np.empty(0, dtype)):
        return False
    # With these, the tests build byte-swapped and unaligned inputs, which an Array never is.
    wanted = np.dtype(dtype or first.dtype)
    is_clean = first.dtype.isnative and wanted.isnative and not first.ctypes.data % wanted.alignment
    return is_clean or name not in (*GIVE_ARRAYS, "tobytes")


def to_numpy(result, name, first):
    if isinstance(result, tuple):
        return tuple([to_numpy(each, name, first) for each in result])
    if not isinstance(result, gr.Array):
        return result
    values = gr.asnumpy(result)
    values = values if np.may_share_memory(values, first) else values.copy("K")  # It owns its data.
    return values if values.ndim or name in GIVE_ARRAYS else values[()]


def through_gpured(name, theirs, ours):
    @functools.wraps(theirs)
    def call(*args, **kwargs):
        first = args[0] if args else None
        if type(first) is list and name not in CHANGE_THEIR_ARRAY:
            first = np.asarray(first)
        if not is_ours(name, first, args[1:], kwargs):
            return theirs(*args, **kwargs)
        calls.append(name)
        x = gr.to_device(first)
        result = ours(x, *args[1:], **kwargs)
        if name in CHANGE_THEIR_ARRAY and first.flags.writeable:
            first[...] = gr.asnumpy(x).copy()
        return first if result is x else to_numpy(result, name, first)

    return call


@functools.cache  # Tests compare functions by identity.
def swapped_function(owner, name):
    function = getattr(owner, name)
    return through_gpured(name, function, function)


def swapped(owner, name):
    """`owner.name`."""
    if owner is np or (isinstance(owner, np.ufunc) and owner.__name__ in gr.functions):
        return swapped_function(owner, name)
    if is_plain(owner):
        methods = getattr(np.ndarray, name), getattr(gr.Array, name)
        return functools.partial(through_gpured(name, *methods), owner)
    return getattr(owner, name)


class Subscripted:
    def __init__(self, owner):
        self.owner = owner

    def __getitem__(self, key):
        if _core.is_basic_key(key):  # The tests ask a view for its `base`.
            return self.owner[key]
        return swapped(self.owner, "__getitem__")(key)

    def __setitem__(self, key, value):
        swapped(self.owner, "__setitem__")(key, value)

    def __delitem__(self, key):
        del self.owner[key]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    calls.clear()
    try:
        return (yield)
    finally:
        if not calls:
            pytest.skip("it never reaches gpured")


# --- Rewriting ---


def call_here(function, *args):
    return ast.Call(ast.Attribute(ast.Name("__main__"), function), list(args), [])


class Rewriter(ast.NodeTransformer):
    def __init__(self, topic, has_subscripts):
        self.topic, self.has_subscripts = topic, has_subscripts

    def visit_Attribute(self, node):
        self.generic_visit(node)
        is_function = ast.unparse(node.value) == "np"
        is_wanted = node.attr in TOPICS[self.topic].split() and isinstance(node.ctx, ast.Load)
        if not is_wanted or (is_function and self.topic == "methods"):
            return node
        return call_here("swapped", node.value, ast.Constant(node.attr))

    def visit_Subscript(self, node):
        self.generic_visit(node)
        if self.has_subscripts:
            node.value = call_here("Subscripted", node.value)
        return node


def pruned(body):
    """Without the tests that cannot reach gpured, of which there are tens of thousands."""
    kept = []
    for node in body:
        if isinstance(node, ast.ClassDef) and node.name.startswith("Test") and not node.bases:
            helpers = [each for each in node.body if not is_test(each)]
            if not any(map(is_rewritten, helpers)):
                node.body = pruned(node.body) or [ast.Pass()]
        if not is_test(node) or is_rewritten(node):
            kept.append(node)
    return kept


def is_test(node):
    return isinstance(node, ast.FunctionDef) and node.name.startswith("test")


def is_rewritten(node):
    return "__main__." in ast.unparse(node)


def main(topic, *arguments):
    with tempfile.TemporaryDirectory() as folder:
        for file in FILES + (FILES_OF_SUBSCRIPTS if topic == "indexing" else []):
            package, name = file.split("/")
            source = Path(np.__file__).parent / package / "tests" / f"test_{name}.py"
            tree = Rewriter(topic, file in FILES_OF_SUBSCRIPTS).visit(ast.parse(source.read_text()))
            tree.body = pruned(tree.body)
            Path(folder, source.name).write_text("import __main__\n" + ast.unparse(tree))
        options = ["--rootdir", folder, "-q", "-m", "not slow", "-W", "ignore"]
        return pytest.main([folder, *options, *arguments], plugins=[sys.modules[__name__]])


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
