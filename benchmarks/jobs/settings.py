"""The numbers that every version of a job shares."""

EPSILON = 1e-5
GAUSSIAN = -2.0  # -1 / (2 * bandwidth**2)
SOFTENING = 0.01
NEIGHBOURS = 10
GROUPS, LAST_DAY = 6, 120
BINS, TOP, PERCENT = 2048, 8, 99.99
ROUNDS = 3
STEPS, DAMPING = 5, 0.85

_BLOCK_ELEMENTS = 2**27


def blocks(rows: int, row_elements: int) -> list[slice]:
    """Cuts up work whose temporaries would not fit in memory."""
    step = max(_BLOCK_ELEMENTS // row_elements, 1)
    return [slice(start, start + step) for start in range(0, rows, step)]
