"""The namespace of the array API standard, without its `linalg` and `fft` extensions.

>>> xp = gr.array_api
>>> xp.sort(xp.asarray([1, 3, 2], device="cpu"), descending=True)
Array([3, 2, 1], dtype=int64, device='cpu')
"""

import typing as _typing

import numpy as _np

import gpured as _gr
from gpured._api import namespace as _namespace
from gpured._base import messages as _messages
from gpured._standard import dtypes as _dtypes
from gpured._standard import functions as _functions
from gpured._standard.special import Special as _Special

# NumPy's functions keep an Array on its device, and these take what the standard says.
_FROM_NUMPY = """
    e inf nan newaxis pi
    abs acos acosh add asin asinh atan atan2 atanh bitwise_and bitwise_invert bitwise_left_shift
    bitwise_or bitwise_right_shift bitwise_xor ceil conj copysign cos cosh divide equal exp
    floor floor_divide greater greater_equal hypot imag isfinite isinf isnan less less_equal log
    log10 log1p log2 logaddexp logical_and logical_not logical_or logical_xor maximum minimum
    multiply negative nextafter not_equal positive pow real reciprocal remainder round sign signbit
    sin sinh sqrt square subtract tan tanh trunc
    broadcast_arrays broadcast_shapes concat empty_like expand_dims flip full_like matmul
    matrix_transpose meshgrid moveaxis nonzero ones_like permute_dims repeat result_type roll
    squeeze stack take tensordot tile tril triu where zeros_like
""".split()
_FROM_GPURED = """
    all any argmax argmin broadcast_to count_nonzero cumulative_prod cumulative_sum empty
    from_dlpack full isin max mean min ones prod searchsorted std sum unique_all unique_counts
    unique_inverse unique_values var vecdot zeros
""".split()
# Not in the standard. scikit-learn asks for each, and downloads its data if there is none.
_FROM_GPURED += ["bincount", "median"]

_CONTENTS = {
    **{name: getattr(_np, name) for name in _FROM_NUMPY},
    **{name: getattr(_gr, name) for name in _FROM_GPURED},
    **{function.__name__: function for function in (*_functions.FUNCTIONS, *_dtypes.FUNCTIONS)},
    # Scalar types, as in NumPy: `np.dtype("float64") == None` is true, which misleads libraries.
    **{name: getattr(_np, name) for name in (*_dtypes.STANDARD, "float16")},
}
globals().update(_CONTENTS)

__all__ = sorted(_CONTENTS)
__array_api_version__ = _namespace.VERSIONS[-1]
__array_namespace_info__ = _dtypes.Info
__version__ = _gr.__version__

special = _Special()


def __getattr__(name: str) -> _typing.Any:
    if name in ("linalg", "fft"):
        raise AttributeError(
            f"gpured.array_api has no {name} extension; download the data with gr.asnumpy, or hand "
            "it to CuPy or torch with their from_dlpack"
        )
    raise _messages.no_attribute(__name__, name)
