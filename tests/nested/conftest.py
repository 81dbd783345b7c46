import pytest

from gpured._memory import inner
from gpured._reduce import slices
from gpured._reduce.nested import blocks, spans


@pytest.fixture
def in_small_blocks(monkeypatch):
    """Makes small inputs take the routes of large ones."""
    monkeypatch.setattr(inner, "SMALL_BYTES", 256)
    monkeypatch.setattr(blocks, "CPU_BLOCK_BYTES", 2048)
    monkeypatch.setattr(blocks, "GPU_BLOCK_BYTES", 4096)
    monkeypatch.setattr(blocks, "CPU_OPERATIONS", 1 << 16)
    monkeypatch.setattr(blocks, "GPU_OPERATIONS", 1 << 16)
    monkeypatch.setattr(spans, "LEAST_ELEMENTS", 16)
    monkeypatch.setattr(slices, "CPU_PIECE_BYTES", 8192)
    monkeypatch.setattr(slices, "GPU_PIECE_BYTES", 8192)


@pytest.fixture(params=["whole", "blocks"])
def either_size(request):
    if request.param == "blocks":
        request.getfixturevalue("in_small_blocks")
