"""Makes the operands and the reference answers, with a library other than gpured."""

import importlib.util
import math
from typing import Any

import numpy as np

from benchmarks import namespaces
from benchmarks.case import Case, Operand

# How far a float result may be from the reference, as a share of the largest result.
TOLERANCES = {"float16": 2e-3, "float32": 1e-4, "complex64": 1e-4}
DOUBLE_TOLERANCE = 1e-10


class Source:
    """Holds data as NumPy arrays. The public methods that take an Operand are its `fill`s."""

    module: Any = np

    def __init__(self) -> None:
        self.namespace = namespaces.numpy_like(np, namespaces.logsumexp)
        self._made: dict[Operand, Any] = {}

    def make(self, operands: tuple[Operand, ...]) -> list[Any]:
        """The filled arrays, before their views. Neighbouring cases often share them."""
        self._made = {key: array for key, array in self._made.items() if key in operands}
        for operand in operands:
            if operand not in self._made:
                self._made[operand] = getattr(self, operand.fill)(operand)
        self.wait()
        return [self._made[operand] for operand in operands]

    def answer(self, case: Case) -> Any:
        arrays = views(case, self.make(case.operands))
        if case.reference:
            return case.reference(self.namespace, *arrays)
        assert case.formula
        return case.formula(self.namespace, *map(self._widen, arrays))

    def verify(self, result: Any, answer: Any, slack: float = 1) -> None:
        if isinstance(answer, tuple):
            for part, wanted in zip(result, answer, strict=True):
                self.verify(part, wanted, slack)
            return
        got = self._adopt(result)
        if got.shape != answer.shape:
            raise AssertionError(f"shape {tuple(got.shape)}, not {tuple(answer.shape)}")
        name = "float32" if isinstance(result, float) else str(got.dtype).removeprefix("torch.")
        got, answer = (
            self._cast(a, "complex128" if "complex" in name else "float64") for a in (got, answer)
        )
        is_exact = "int" in name or name == "bool"
        tolerance = 0 if is_exact else slack * TOLERANCES.get(name, DOUBLE_TOLERANCE)
        error, size = float(abs(got - answer).max()), float(abs(answer).max())
        if not error <= tolerance * size:  # Written so that a NaN fails.
            raise AssertionError(f"wrong by {error:.3g} in results up to {size:.3g}")

    def random(self, operand: Operand) -> Any:
        shape, dtype, seed = operand.shape, operand.dtype, operand.parameter
        if "int" in dtype:
            return self._integers(shape, dtype, 0 if dtype.startswith("u") else -100, 128, seed)
        if dtype == "float16":  # Scaled so that sums stay finite.
            return self._cast(self._normal(shape, "float32", seed) / 16, dtype)
        return self._normal(shape, dtype, seed)

    def lognormal(self, operand: Operand) -> Any:
        return self.module.exp(4 * self.random(operand))

    def cancelling(self, operand: Operand) -> Any:
        """Values over hundreds of binades, and then their negatives: they sum to zero."""
        values = self.module.exp(50 * self.random(operand))
        half = len(values) // 2
        values[half:] = -values[:half]
        return values

    def shares(self, operand: Operand) -> Any:
        """Strictly between 0 and 1."""
        return 1 / (1 + self.module.exp(self.random(operand)))

    def near_one(self, operand: Operand) -> Any:
        return 1 + self.random(operand) / 256

    def with_nans(self, operand: Operand) -> Any:
        values = self.random(operand)
        return self.module.where(values > 2, math.nan, values)

    def sorted(self, operand: Operand) -> Any:
        values = self.random(operand)
        return values[values.argsort()]

    def constant(self, operand: Operand) -> Any:
        return self.random(operand) * 0 + 0.3

    def few_values(self, operand: Operand) -> Any:
        return self.random(operand).round()

    def one_hot_value(self, operand: Operand) -> Any:
        """Nine in ten, at random, are 0."""
        return self.random(operand) * (self._integers(operand.shape, "uint8", 0, 10, 2) == 0)

    def clusters(self, operand: Operand) -> Any:
        """Rows scattered about those of a random matrix, so that none is nearly as close to two."""
        (n, width), count = operand.shape, operand.parameter
        labels = self._integers((n,), "int64", 0, count, 1)
        return self.random(Operand((count, width)))[labels] + self.random(operand) / 2

    def spiked(self, operand: Operand) -> Any:
        """From 0 to 1, with one in a hundred far above: none is close to being an outlier."""
        is_spike = self._integers(operand.shape, "uint8", 0, 100, 2) == 0
        return self.random(operand) % 1 + 50 * self._cast(is_spike, operand.dtype)

    def prices(self, operand: Operand) -> Any:
        return self.module.exp(self.random(operand).cumsum(0) / 100)

    def months(self, operand: Operand) -> Any:
        """Of consecutive days."""
        return self._arange(operand.shape[0]) * 48 // 1461 % 12

    def true_last(self, operand: Operand) -> Any:
        """So that stopping at the first true value gains nothing."""
        flags = self._integers(operand.shape, "uint8", 0, 1, 0) > 0
        flags[-1] = True
        return flags

    def coin_flips(self, operand: Operand) -> Any:
        return self._integers(operand.shape, "uint8", 0, 2, 0) > 0

    def permutation(self, operand: Operand) -> Any:
        return self._normal(operand.shape, "float32", 0).argsort()

    def labels(self, operand: Operand) -> Any:
        return self._integers(operand.shape, operand.dtype, 0, operand.parameter, 1)

    def sparse_labels(self, operand: Operand) -> Any:
        """Scattered over all of int64, as hashes are."""
        mixed = self.labels(operand) * 0x5851F42D4C957F2D
        return (mixed ^ mixed >> 29) * 0x14057B7EF767814F

    def sparse_ids(self, operand: Operand) -> Any:
        return self.labels(operand) * 10**11 + 7

    def sorted_labels(self, operand: Operand) -> Any:
        (n,), groups = operand.shape, operand.parameter
        return self._cast(self._arange(n) * groups // n, operand.dtype)

    def one_hot_label(self, operand: Operand) -> Any:
        """Nine in ten, at random, are 0."""
        return self.labels(operand) * (self._integers(operand.shape, operand.dtype, 0, 10, 2) == 0)

    def runs(self, operand: Operand) -> Any:
        return self._cast(self._arange(operand.shape[0]) // operand.parameter, operand.dtype)

    def even_offsets(self, operand: Operand) -> Any:
        return self._cast(self._arange(operand.shape[0]) * operand.parameter, operand.dtype)

    def skewed_offsets(self, operand: Operand) -> Any:
        """Of segments that cover `parameter` values, with power-law lengths of at least one."""
        return self._offsets(operand, np.random.default_rng(0).pareto(1.0, operand.shape[0] - 1))

    def ragged_offsets(self, operand: Operand) -> Any:
        """The same, with any length from one to twice the mean."""
        return self._offsets(operand, np.random.default_rng(0).random(operand.shape[0] - 1))

    def _offsets(self, operand: Operand, shares: Any) -> Any:
        weights = np.cumsum(shares)
        extra = weights / weights[-1] * (operand.parameter - len(weights))
        return self._adopt(np.arange(len(weights) + 1) + np.append(0, extra).astype(np.int64))

    def wait(self) -> None:
        pass

    def _normal(self, shape: tuple[int, ...], dtype: str, seed: int) -> Any:
        if dtype == "bfloat16":
            narrow = importlib.import_module("ml_dtypes").bfloat16
            return self._normal(shape, "float32", seed).astype(narrow)
        part = np.finfo(dtype).dtype
        wide = (*shape[:-1], shape[-1] * np.dtype(dtype).itemsize // part.itemsize)
        return np.random.default_rng(seed).standard_normal(wide, part).view(dtype)

    def _integers(self, shape: tuple[int, ...], dtype: str, low: int, high: int, seed: int) -> Any:
        return np.random.default_rng(seed).integers(low, high, shape, np.dtype(dtype))

    def _arange(self, n: int) -> Any:
        return np.arange(n)

    def _cast(self, array: Any, dtype: str) -> Any:
        return array.astype(dtype, copy=False)

    def _widen(self, array: Any) -> Any:
        is_inexact = array.dtype.kind in "fc"  # NumPy itself accumulates integers widely.
        return self._cast(array, np.result_type(array, np.float64).name) if is_inexact else array

    def _adopt(self, result: Any) -> Any:
        return np.asarray(result.get() if hasattr(result, "get") else result)  # CuPy must be asked.


class TorchSource(Source):
    """Holds data on the GPU, where making and checking a case takes milliseconds."""

    def __init__(self, device: str) -> None:
        super().__init__()
        self.module = importlib.import_module("torch")
        self.namespace = namespaces.torch_like(self.module)
        self.device = device

    def wait(self) -> None:
        self.module.cuda.synchronize(self.device)

    def _options(self, dtype: str, seed: int) -> dict[str, Any]:
        self.module.manual_seed(seed)
        return {"dtype": getattr(self.module, dtype), "device": self.device}

    def _normal(self, shape: tuple[int, ...], dtype: str, seed: int) -> Any:
        return self.module.randn(shape, **self._options(dtype, seed))

    def _integers(self, shape: tuple[int, ...], dtype: str, low: int, high: int, seed: int) -> Any:
        return self.module.randint(low, high, shape, **self._options(dtype, seed))

    def _arange(self, n: int) -> Any:
        return self.module.arange(n, device=self.device)

    def _cast(self, array: Any, dtype: str) -> Any:
        return array.to(getattr(self.module, dtype))

    def _widen(self, array: Any) -> Any:
        if array.dtype == self.module.bool:
            return array
        return self._cast(array, "complex128" if array.is_complex() else "float64")

    def _adopt(self, result: Any) -> Any:
        if isinstance(result, float | np.generic | np.ndarray):
            result = self.module.from_numpy(np.array(result))
        elif not isinstance(result, self.module.Tensor):
            result = self.module.from_dlpack(result)
        return result.to(self.device)


def source_for(device: str) -> Source:
    if device != "cpu" and importlib.util.find_spec("torch"):
        source = TorchSource(device)
        if source.module.cuda.is_available():
            return source
    return Source()


def views(case: Case, arrays: Any) -> list[Any]:
    pairs = zip(case.operands, arrays, strict=True)
    return [operand.view(array) if operand.view else array for operand, array in pairs]
