from collections.abc import Callable, Iterable, Mapping, Sequence
from contextvars import ContextVar
from typing import Any, Final, Self, SupportsIndex, TypeAlias, final

import numpy as np
from _typeshed import structseq
from typing_extensions import disjoint_base

from gpured._api.array import Array
from gpured._memory.libraries import Library

# The C tables. An id is a position in its tuple.
DTYPES: Final[tuple[str, ...]]
OPCODES: Final[tuple[str, ...]]
RESULT_KINDS: Final[tuple[str, ...]]
FUNCTIONS: Final[tuple[tuple[str, int, int], ...]]  # name, arity, bit set of dtypes
CARRY_BYTES: Final[tuple[int, ...]]  # Of a line of a scan, by its number of fields.
REDUCERS: Final[tuple[Reducer, ...]]
LIMITS: Final[Mapping[str, int]]  # instructions, constants, slots, operands, folds, outputs...

@final
class Reducer(structseq[Any], tuple[str, int, int]):
    """A row of the table in csrc/core/reducers.h. It unpacks as its first three columns."""

    __match_args__: Final = ("name", "dtypes", "words")
    @property
    def name(self) -> str: ...
    @property
    def dtypes(self) -> int: ...  # A bit set.
    @property
    def words(self) -> int: ...
    @property
    def has_index(self) -> bool: ...  # As the last word of its state.
    @property
    def is_extreme(self) -> bool: ...
    @property
    def is_exact(self) -> bool: ...

class DeviceError(RuntimeError): ...

_ShapeLike: TypeAlias = SupportsIndex | Iterable[SupportsIndex]

def as_shape(shape: _ShapeLike, /) -> tuple[int, ...]: ...

@disjoint_base
class Strided:
    """Memory on one device, with a layout. The base of Array; always aligned and native."""

    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def strides(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> np.dtype[Any]: ...
    @property
    def device(self) -> str: ...
    @property
    def ndim(self) -> int: ...
    @property
    def size(self) -> int: ...
    @property
    def nbytes(self) -> int: ...
    @property
    def itemsize(self) -> int: ...
    @property
    def T(self) -> Self: ...
    @property
    def real(self) -> Self: ...
    def transpose(self, *axes: Any) -> Self: ...
    def reshape(self, *shape: Any) -> Self: ...
    def __getitem__(self, key: Any, /) -> Self: ...
    def __len__(self) -> int: ...
    def _broadcast(self, shape: _ShapeLike, /) -> Self:
        """A read-only view."""
    @property
    def _address(self) -> int: ...
    @property
    def _writable(self) -> bool: ...
    _library: Library | None  # Whose array this stands for, in the middle of a call.
    def _view(
        self, offset: int, shape: Sequence[int], strides: Sequence[int], dtype: np.dtype[Any], /
    ) -> Self:
        """Another layout over the same memory. The offset is in bytes from the first element."""
    def _forbid_writes(self) -> None: ...
    def _on_write(self, function: Callable[[Any], object], argument: Any, /) -> None:
        """Has `function(argument)` called before each write to this memory, through any view."""
    @property
    def _end(self) -> int: ...  # The address after the last byte of its memory.
    def copy(self) -> Self: ...
    def __copy__(self) -> Self: ...
    def __deepcopy__(self, memo: object, /) -> Self: ...
    def item(self) -> Any: ...
    def __float__(self) -> float: ...
    def __int__(self) -> int: ...
    def __complex__(self) -> complex: ...
    def __index__(self) -> int: ...
    def __bool__(self) -> bool: ...
    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object: ...
    def __dlpack_device__(self) -> tuple[int, int]: ...
    @property
    def __cuda_array_interface__(self) -> dict[str, Any]: ...

@final
class Counter:
    """An int64 array with no memory. An element is `start + sum(index * step)`, and wraps.

    Counters with the same start, shape and steps are equal.
    """

    def __new__(cls, start: int, shape: _ShapeLike, steps: Sequence[int]) -> Self: ...
    @property
    def start(self) -> int: ...
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def strides(self) -> tuple[int, ...]: ...  # The steps.
    @property
    def ndim(self) -> int: ...
    @property
    def dtype(self) -> np.dtype[Any]: ...
    def transpose(self, *axes: Any) -> Self: ...
    def reshape(self, *shape: Any) -> Self:
        """Raises a ValueError if no steps can give that shape."""
    def __getitem__(self, key: Any, /) -> Self: ...
    def _broadcast(self, shape: _ShapeLike, /) -> Self: ...

_Data: TypeAlias = Strided | np.ndarray[Any, Any]

def dtype_id(dtype: np.dtype[Any], /) -> int:
    """In either byte order; -1 for a dtype that we lack."""

def set_array_type(array_type: type[Array], /) -> None: ...
def empty(
    shape: _ShapeLike, dtype: np.dtype[Any], device: str, beside: _Data | None = None, /
) -> Array:
    """In C order. It shares the stream of `beside`, if that is on the same GPU."""

def empty_like(x: _Data, dtype: np.dtype[Any], device: str, /) -> Array:
    """Dense, with its axes in the same order in memory as x's, and beside `x`."""

def from_numpy(array: np.ndarray[Any, Any], is_new: bool = False, /) -> Array:
    """`is_new` says that gpured made the ndarray, so that `memory_usage` counts it."""

def check_writable(x: _Data, /) -> None: ...
def is_addressable(x: _Data, device: str, /) -> bool: ...  # There, aligned and native.
def may_overlap(a: _Data, b: _Data, unless_same: bool = False, /) -> bool: ...
def transfer(destination: _Data, source: _Data, /) -> None:
    """Copies between arrays of one shape and dtype that do not overlap, on any devices."""

def moved(x: _Data, device: str, beside: _Data | None = None, /) -> Array:
    """A copy to read from on another device. A broadcast axis is sent once."""

def asnumpy(x: _Data, /) -> np.ndarray[Any, Any]:
    """Shares memory on the CPU. From a GPU it is a copy, and waits."""

def without_downloads(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Calls `function`. If it copies an Array from a GPU to the host, that is a TypeError."""

def read_scalar(array: Strided, /) -> np.generic: ...
def import_capsule(capsule: object, /) -> Array: ...
def is_exchange_table(table: object, /) -> bool: ...
def import_by_table(table: object, obj: object, /) -> Array: ...
def stream_by_table(table: object, ordinal: int, /) -> int: ...
def borrow_gpu_memory(
    owner: object,
    address_and_read_only: tuple[int, bool],
    shape: Sequence[int],
    strides: Sequence[int] | None,
    dtype: np.dtype[Any],
    /,
) -> Array: ...
def move_home(array: Strided, stream: int, stream_owner: object, /) -> None:
    """From now on borrowed memory is worked on, or fenced against, this stream."""

def gpus() -> list[tuple[str, int, int]]:
    """Each one's model, capability and multiprocessors; or a DeviceError, if there is none."""

def driver_version() -> int: ...
def kernel_folder() -> str: ...

COMPILE_MODES: Final[tuple[str, ...]]
compile_mode: Final[ContextVar[int]]

def compile_counts() -> dict[str, int]: ...
def finish_compiling() -> None: ...
def cache_problem() -> str | None: ...
def kernels_of(module: str, device: str, /) -> dict[str, bool]:
    """Each kernel in a fatbin, and whether this process has used it on that GPU."""

def synchronize(device: str, /) -> None: ...
def memory_usage(device: str, /) -> tuple[int, int, int]: ...
def trim_memory(device: str, /) -> None: ...

@final
class Node:
    """One value of a graph. `op` is a name in FUNCTIONS, or a row of csrc/core/assemble.h.

    A leaf's payload is its input: an array, a Counter, a Table or 16 bytes. In a recipe it is
    the position of that input, and a constant whose bytes are yet to come is a "parameter".
    """

    def __new__(
        cls, op: str, dtype: np.dtype[Any], args: tuple[Node, ...], payload: Any = None, /
    ) -> Self: ...
    @property
    def op(self) -> str: ...
    @property
    def dtype(self) -> np.dtype[Any]: ...
    @property
    def args(self) -> tuple[Node, ...]: ...
    @property
    def payload(self) -> Any: ...

@final
class Frame:
    """The shape that a graph's operands broadcast to, and what decides where it is evaluated.

    The graph itself cannot say: an operand that a map ignores still counts.
    """

    shape: tuple[int, ...]
    anchors: tuple[Any, ...]  # The first array on each device.
    device: str | None  # The device= of a counting or a constant.
    def __new__(
        cls, shape: tuple[int, ...], anchors: tuple[Any, ...] = (), device: str | None = None, /
    ) -> Self: ...
    def join(self, other: Frame, /) -> Frame: ...
    def enclose(self, other: Frame, what: str, /) -> Frame: ...  # It may not enlarge the shape.
    def reshaped(self, shape: tuple[int, ...], /) -> Frame: ...

SCALAR: Final[Frame]

@disjoint_base
class Symbolic:
    """What an Expr and a placeholder share: they stand for a term."""

    _node: Node
    _frame: Frame
    def __init__(self, node: Node, frame: Frame = ..., /) -> None: ...
    def _as_input(self) -> tuple[Node, Frame]: ...

def term_of(array: Any, /) -> tuple[Node, Frame] | None:
    """The term that loads an ndarray or a Strided, or None for a subclass or an unknown dtype."""

LOOKED_INTO: Final[tuple[str, ...]]  # The ops whose argument a lowering may look at.

@final
class Lowerings:
    """The method `name` of a Symbolic. It calls `general`, unless it has a template for the call.

    `write_template(callee, operands, varying)` makes one: see gpured/_trace/templates.py.
    """

    def __new__(
        cls, name: str, general: Callable[..., Any], write_template: Callable[..., Any], /
    ) -> Self: ...
    def __call__(self, *args: Any, **kwargs: Any) -> Any: ...
    def __get__(self, instance: Any, owner: type | None = None, /) -> Any: ...

def number(roots: Sequence[Node], /) -> tuple[bytes, list[Any]]:
    """The form of some graphs, in which equal nodes are one, and their inputs."""

def graphs(form: bytes, inputs: Sequence[Any], /) -> tuple[list[Node], tuple[Node, ...]]:
    """The reverse: all the nodes, and the roots. An input that is a Node replaces its leaf."""

def function_dtype(name: str, dtype: np.dtype[Any], /) -> tuple[np.dtype[Any], bool]: ...
def constant_bytes(number: Any, dtype: np.dtype[Any], /) -> bytes | None:
    """An int or a float as a constant's payload; None if that needs NumPy."""

def compile_folds(folds: list[Any], results: list[Any], /) -> Program: ...
def compile_stores(values: list[Node], first: list[Node] = ..., /) -> Program:
    """The nodes of `first` are computed before anything is stored."""

@final
class Program:
    def __new__(
        cls,
        code: bytes,  # opcode, dtype, a, b and flags for each instruction
        constants: bytes,  # 16 for each
        operands: Sequence[tuple[int, bool]],  # dtype, is_counter
        folds: Sequence[tuple[int, int, bool, bool]],  # reducer, dtype, least, skips_nan
        # kind, dtype, first, second, parameter, initial (an element of first's dtype, or, so that
        # it may be wider, of the dtype given with it)
        results: Sequence[tuple[int, int, int, int | None, float, tuple[int, bytes] | None]],
        /,
    ) -> Self: ...
    @property
    def code(self) -> bytes: ...

def set_num_threads(n: int) -> None: ...
def get_num_threads() -> int: ...
def work_alone(alone: bool, /) -> None: ...  # Whether this thread goes without helpers.
def cpu_isas() -> tuple[str, ...]: ...  # Those that this CPU can run, slowest first.
def cpu_isa() -> str: ...
def cpu_patterns() -> tuple[str, ...]: ...

# For tests; None undoes each. A shape too wide for "narrow" takes "columns". `small` makes blocks
# and tasks of 64 elements, so that small inputs are split and run on threads.
def force_cpu_isa(name: str | None, /) -> None: ...
def force_cpu_pattern(name: str | None, small: bool = False, /) -> None: ...
def run(
    program: Program,
    # Arrays and Counters, which broadcast to `shape`; constants; and tables, each with its doubt.
    inputs: Sequence[Any],
    # Of shape `shape` less the reduced axes, or with those as 1. A STATE result has one more
    # axis, last and contiguous, for its words.
    outputs: Sequence[_Data],
    shape: Sequence[int],
    axes: Sequence[int],
    device: str,
    kind: str = "axes",
    /,
    *parts: Any,
) -> Any:
    """Runs a job of csrc/core/job.h. On a GPU it works on the first output's stream.

    It returns the positions of the first bad offset or label and the first empty segment, or None.

    "ordered", op[, offsets]      The outputs are the fields, then perhaps bools for those filled.
    "scan", (op, function, ufunc, is_sequential, initial), heads, carries_in, carries_out
                                  See csrc/python/ops.h. The last three may be None.
    "find_runs", n_rows, stashes  Returns the runs and their count. With a bool for the first row
                                  too, the program is a mask, and a "run" is a row that it selects.
    "heads" or "runs", runs
    "segments", offsets
    "groups", size, program, inputs
    "histogram", rulers, is_long  Adds to the output, whose last axis has the words of the cells. A
                                  ruler is (n_bins[, edges[, first, scale]]).
    "bisect", sorted, is_right    The output is int64.
    "pairs", inners, top          Returns whether the back end took the job. An inner result is
                                  (loop, the position of the input that stands for it, x, y), with
                                  the inner axis last. `top` is None, or (k, largest) for a program
                                  of one field, whose outputs are values and indices with k last.
    "merge"                       The inputs are the states of each fold, twice over.
    "finish", length
    """

def is_basic_key(key: Any, /) -> bool: ...  # Whether it gives a view. Others go to `_picked`.
def move_rows(
    array: _Data,
    n_picked: int,
    keys: _Data,
    rows: _Data,
    scatters: bool,
    may_repeat: bool = True,
    /,
) -> None:
    """Copies `rows` from, or to, the places that keys pick along the array's first axes."""

# Selection. Results lie along an output's first axis, and the kept axes follow.
TARGET_WORDS: int
MAX_DIGIT_BITS: int

def has_slices(x: _Data, axes: Sequence[int], /) -> bool:
    """Whether the functions below can read `x` as it lies: see slices.h."""

# A program of one store, its inputs, their shape and the device. A call that is given one returns
# False if no kernel is ready for it.
_Map: TypeAlias = tuple[Program, list[Any], Sequence[int], str]

def quantiles(
    x: _Data | _Map, axes: Sequence[int], q: _Data, method: str, skips_nan: bool, out: _Data, /
) -> bool: ...
def topk(
    x: _Data | _Map, axes: Sequence[int], largest: bool, values: _Data, indices: _Data, /
) -> bool: ...
def tally_digits(x: _Data, axes: Sequence[int], targets: _Data, counts: _Data, /) -> bool:
    """Adds a piece to the counts of one pass of a search: see ranks.h."""

def advance_search(
    targets: _Data,
    counts: _Data,
    dtype: np.dtype[Any],
    length: int,
    q: _Data,
    method: str,
    skips_nan: bool,
    out: _Data,
    /,
) -> bool:
    """Ends a pass, on the host. Returns whether it was the last, and `out` has been written."""

def find_lasts(keys: _Data, n_places: int, lasts: _Data, /) -> None:
    """For each key, the last position that has an equal one."""

def sort_rows(rows: _Data, values: _Data | None, positions: _Data | None, /) -> None:
    """Sorts along the last axis, stably. All three are in C order, and none is complex."""

TALLY_SLOTS: Final[int]

def tally(vector: _Data, table: _Data, /) -> None:
    """Fills three rows of TALLY_SLOTS int64: see gr_tally_table, in csrc/core/sort.h."""

TILED_BATCH_AXES: Final[int]

def run_tiled(
    x: _Data,
    y: _Data,
    beside: _Data,
    is_distance: bool,
    may_split_terms: bool,
    k: int = 0,
    largest: bool = False,
    nan_wins: bool = False,
    takes_roots: bool = False,  # Of distances, if the best are kept.
    /,
) -> tuple[Array, Array | None] | None:
    """Sums along the last axis for each pair of rows, on a GPU: see csrc/gpu/abi/tiled.h.

    It returns them all, or else the k best for each row of x with their indices, in four axes.
    """

def host_distances(x: _Data, y: _Data, /) -> np.ndarray[Any, Any]:
    """From shapes (b, n, d) and (b, m, d) on the CPU, the squared distances, as (b, n, m)."""

def state_dtype(reducer: str, dtype: np.dtype[Any], /) -> np.dtype[Any]: ...
def find_bad_field(reducer: str, states: np.ndarray[Any, Any], length: int, /) -> str | None: ...

@final
class Shortcut:
    """Calls `general(args, kwargs, taught)`, unless it has a lesson for a call like this one.

    `taught` is a list to put a lesson in, or None. See gpured/_eval/shortcuts.py.
    If `first_array` is not 0, the arguments may start with a map, whose arrays start there.
    """

    def __new__(
        cls,
        general: Callable[..., Any],
        setting_types: tuple[type, ...],
        number_varies: bool,
        tracer: tuple[Any, ...] = ...,
        first_array: int = 0,
        /,
    ) -> Self: ...
    def __call__(self, *args: Any, **kwargs: Any) -> Any: ...
    def __get__(self, instance: Any, owner: type | None = None, /) -> Any: ...

def write_limits(edges: np.ndarray[Any, Any], limits: np.ndarray[Any, Any], /) -> tuple[float, ...]:
    """Fills in the float limits of a Ruler, and returns its spacing."""

def tune_gpu(name: str, value: int, /) -> int:
    """Sets a number of csrc/gpu/tuning.h, and returns what it was."""

def named_variants() -> tuple[tuple[str, str | None, str, bool, int], ...]:
    """The rows of csrc/gpu/abi/named.h: dtype, map, reducer, counted, and how many patterns."""

@final
class StagingBuffer:
    """Pinned host memory, and a stream of its own that carries it to a GPU."""

    def __new__(cls, device: str, size: int, /) -> Self: ...
    size: int
    def send(self, *arrays: _Data) -> list[Array]:
        """Copies host arrays to the pinned memory, and starts to upload them."""
