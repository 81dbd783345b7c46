"""`np.polyfit`, by products alone: the powers of x are made orthonormal, and y is projected."""

from __future__ import annotations

from typing import Any

import numpy as np

from gpured._api.numpy_registry import implements
from gpured._base.dtypes import FLOAT64, check_cast
from gpured._numpy.operands import together


def _orthonormal(rows: Any) -> tuple[Any, Any, Any]:
    """An orthonormal basis, each of its vectors as a mix of the rows, and what each row added.

    The last is the share of the row's length that lies outside the span of those before it.
    """
    count, n = rows.shape
    work: Any = np.hstack([rows, np.eye(count, like=rows)]).copy()
    basis, added = work[:, :n], 1 / np.linalg.vector_norm(rows, axis=1)
    for j in range(count):
        for _ in range(2 if j else 0):  # Gram-Schmidt is as accurate as QR if it is done twice.
            work[j] -= (basis[:j] @ basis[j]) @ work[:j]
        length = np.linalg.vector_norm(basis[j])
        work[j] /= length
        added[j] *= length
    return basis, work[:, n:], added


@implements(np.polyfit)
def polyfit(
    x: Any, y: Any, deg: int, rcond: Any = None, full: bool = False, w: Any = None, cov: Any = False
) -> Any:
    if full or cov:
        raise TypeError("gpured's polyfit gives only coefficients; download with gr.asnumpy")
    if deg < 0:
        raise ValueError("expected deg >= 0")
    points, values, weights = together(x, y, 1.0 if w is None else w)
    if points.ndim != 1 or points.size == 0 or values.ndim not in (1, 2):
        raise TypeError(f"expected a vector and 1 or 2 axes, not {points.shape} and {values.shape}")
    if len(values) != len(points) or (w is not None and weights.shape != points.shape):
        raise TypeError("expected x, y and w to have the same length")
    check_cast(points.dtype, FLOAT64, "safe")
    powers: Any = np.vander(points.astype(FLOAT64), int(deg) + 1, increasing=True)
    basis, mixes, added = _orthonormal(powers.T * weights)
    if not np.all(added > (len(points) * np.finfo(FLOAT64).eps if rcond is None else rcond)):
        raise np.linalg.LinAlgError(
            f"these points do not settle a polynomial of degree {deg}; lower it, or centre x"
        )
    return mixes.T[::-1] @ ((basis * weights) @ values)
