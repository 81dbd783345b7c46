"""Runs NumPy's own tests of the functions in `gpured._numpy`. Arguments go to pytest.

Each function is patched in NumPy, so that its ndarrays go in as Arrays over the same memory, and
its results come out as ndarrays. A call with an array that gpured does not have, of strings,
byte-swapped or of a subclass, is left to NumPy. A test that never reaches gpured is skipped.
"""

import functools
import sys
import tempfile

import numpy as np
import pytest
from numpy_rewritten import calls, pytest_runtest_call  # noqa: F401 (pytest finds the hook here)

import gpured as gr
from gpured import _core
from gpured._api.numpy_registry import entries
from gpured._base.dtypes import UnsupportedInputError

FILES = """
    lib/arraypad lib/arraysetops lib/function_base lib/index_tricks lib/packbits lib/shape_base
    lib/stride_tricks lib/twodim_base lib/type_check lib/ufunclike
    _core/function_base _core/numeric _core/shape_base
""".split()
# For the others, a first argument that is a list means the array that it makes.
TAKE_LISTS = """
    astype block column_stack concatenate diff dstack hstack ix_ lexsort place ravel_multi_index
    select stack trim_zeros vstack
""".split()


class NotOursError(Exception):
    pass


def to_ours(x, made):
    if type(x) in (list, tuple):
        return type(x)([to_ours(each, made) for each in x])
    if type(x) is np.ndarray and x.dtype.isnative and x.flags.aligned:
        if _core.dtype_id(x.dtype) >= 0:
            made.append((gr.asarray(x), x))
            return made[-1][0]
    elif (
        callable(x)
        or not hasattr(x, "__array__")
        or (isinstance(x, np.generic) and _core.dtype_id(x.dtype) >= 0)
    ):
        return x
    raise NotOursError


def to_theirs(x, made, keeps_0d):
    if type(x) in (list, tuple):
        return type(x)([to_theirs(each, made, keeps_0d) for each in x])
    if not isinstance(x, gr.Array):
        return x
    given = next((theirs for ours, theirs in made if ours is x), None)
    return given if given is not None else gr.asnumpy(x)[... if keeps_0d else ()]


def through_gpured(function):
    @functools.wraps(function)
    def call(*args, **kwargs):
        made = []
        caller = sys._getframe(1).f_globals["__name__"]
        if caller.startswith(("numpy", "gpured")) and ".tests." not in caller:
            return function(*args, **kwargs)
        try:
            ours, values = to_ours((args, tuple(kwargs.values())), made)
            if not made and args and type(args[0]) is list and function.__name__ not in TAKE_LISTS:
                ours = (to_ours(np.asarray(args[0]), made), *ours[1:])
            if not np.dtype(kwargs.get("dtype")).isnative:
                raise NotOursError
            calls.extend([function] if made else [])
            result = function(*ours, **dict(zip(kwargs, values, strict=True)))
        except (NotOursError, UnsupportedInputError):
            return function(*args, **kwargs)
        return to_theirs(
            result, made, entries()[function].function.__module__.endswith(("views", "creation"))
        )

    return call


def pytest_configure():
    modules = [module for name, module in sys.modules.items() if name.split(".")[0] == "numpy"]
    for theirs, entry in entries().items():
        is_topic = getattr(entry.function, "func", entry.function).__module__.startswith(
            "gpured._numpy"
        )
        if is_topic and callable(theirs) and not entry.creates and not isinstance(theirs, np.ufunc):
            wrapped = through_gpured(theirs)
            for module in modules:
                for name in [name for name, x in vars(module).items() if x is theirs]:
                    setattr(module, name, wrapped)


if __name__ == "__main__":
    files = ["numpy." + file.replace("/", ".tests.test_") for file in FILES]
    with tempfile.TemporaryDirectory() as folder:
        options = ["--rootdir", folder, "-q", "-m", "not slow", *sys.argv[1:], "--pyargs", *files]
        sys.exit(pytest.main(options, plugins=[sys.modules[__name__]]))
