"""The cache of kernels on disk. Whatever is wrong with it costs a compilation, and no more."""

import os
import shutil
import stat
from concurrent.futures import ThreadPoolExecutor

import fresh
import pytest
from processes import entries, faulty, script

from gpured import _core
from gpured._base.compiling import cache_folder

ORIGIN = "total(); print('disk' if count('cache_hits') else 'compiler', end='')"


@pytest.fixture(scope="module")
def filled(cuda, tmp_path_factory):
    """A cache with one entry, which three processes raced to write."""
    cache = tmp_path_factory.mktemp("cache") / "made" / "on demand"
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda _: script("os.umask(0); total()", cache, "wait"), range(3)))
    return cache


@pytest.fixture
def cache(filled, tmp_path):
    return shutil.copytree(filled, tmp_path / "cache")


def test_a_race_leaves_one_private_entry(filled):
    (entry,) = entries(filled)
    assert [stat.S_IMODE(path.stat().st_mode) for path in (entry, entry.parent)] == [0o600, 0o700]


def test_the_folder_is_the_chosen_one_or_else_xdgs(monkeypatch):
    def folder(**variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        return os.path.dirname(cache_folder())

    assert folder(HOME="/h", XDG_CACHE_HOME="relative", GPURED_CACHE_DIR="") == "/h/.cache/gpured"
    assert folder(XDG_CACHE_HOME="/x") == "/x/gpured"
    assert folder(GPURED_CACHE_DIR="~/mine") == "/h/mine"


def test_a_damaged_entry_is_made_again(cache):
    code = """
        (entry,) = Path(os.environ["GPURED_CACHE_DIR"]).glob("*/*")
        sound = entry.read_bytes()

        def flip(at):
            damaged = bytearray(sound)
            damaged[at] ^= 1
            entry.write_bytes(damaged)

        def replace_by(make):
            entry.rename(entry.with_name("elsewhere"))
            make()

        damages = [
            lambda: entry.write_bytes(b""),
            lambda: entry.write_bytes(sound[:-9]),
            lambda: flip(40),
            lambda: flip(-12),
            lambda: entry.chmod(0o622),
            lambda: replace_by(lambda: entry.symlink_to("elsewhere")),
            lambda: replace_by(lambda: os.mkfifo(entry, 0o600)),
        ]
        _core.tune_gpu("loaded_kernels", 1)
        for number, damage in enumerate(damages):
            other_total()  # It takes the place of the loaded kernel.
            damage()
            with counted() as rises:
                total()
            assert (rises["compilations"], rises["compiled"]) == (1, 1), number
            assert entry.lstat().st_mode == 0o100600 and entry.read_bytes() == sound, number
    """
    script(code, cache, "wait")


def test_an_entry_that_the_driver_refuses_is_made_again(gpu, tmp_path):
    script("failure(gr.DeviceError, total)", tmp_path, "wait", **faulty("garbage"))
    assert len(entries(tmp_path)) == 1
    assert script(ORIGIN, tmp_path, "wait") == "compiler"


def test_a_folder_that_others_can_write_to_is_not_used(cache):
    (entry,) = entries(cache)
    assert script(ORIGIN, cache, "wait") == "disk"
    entry.parent.chmod(0o777)
    before = entry.stat()
    assert script(ORIGIN, cache, "wait") == "compiler"
    assert entries(cache) == [entry] and entry.stat() == before
    info = fresh.python("-m", "gpured", "info", GPURED_CACHE_DIR=str(cache))
    assert "unusable: another user owns it, or can write to it" in info


def test_another_build_shares_no_entry_and_compiles_for_no_other(cache, tmp_path):
    folder = shutil.copytree(_core.kernel_folder(), tmp_path / "kernels", copy_function=os.symlink)
    release, _, *options = (folder / "compiler.txt").read_text().split()
    (folder / "compiler.txt").unlink()
    (folder / "compiler.txt").write_text(" ".join([release, "another", *options]))
    code = f"""
        {ORIGIN}
        record = Path(_core.kernel_folder(), "compiler.txt")
        record.write_text(record.read_text().replace("another", "upgraded"))
        assert "upgraded after" in failure(gr.DeviceError, other_total)
    """
    assert script(code, cache, "wait", GPURED_KERNEL_DIR=str(folder)) == "compiler"
    assert len(entries(cache)) == 2


def test_the_least_recently_used_entries_go_first(cache):
    (used,) = entries(cache)
    stale, draft, newer, foreign = map(used.with_name, ["a.kernel", "b.draft", "c.kernel", "notes"])
    for age, path in enumerate([used, foreign, stale, draft, newer]):
        if path != used:
            path.write_bytes(bytes(2**20))
        os.utime(path, (age, age))
    script("_core.tune_gpu('cache_bytes', 2**21); total(); other_total()", cache, "wait")
    assert {used, newer, foreign} < set(entries(cache))
    assert len(entries(cache)) == 4


def test_a_full_disk_leaves_nothing_behind(filled, tmp_path):
    (entry,) = entries(filled)
    code = f"""
        import resource
        resource.setrlimit(resource.RLIMIT_FSIZE, ({entry.stat().st_size - 1},) * 2)
        assert runs_compiled()
    """
    script(code, tmp_path, "wait")
    assert entries(tmp_path) == []


def test_a_folder_that_cannot_be_made_costs_only_the_cache(gpu, tmp_path):
    (tmp_path / "file").touch()
    code = "assert runs_compiled() and _core.cache_problem() == 'it cannot be written'"
    script(code, tmp_path / "file" / "cache", "wait")
