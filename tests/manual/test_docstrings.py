"""Every public name has a docstring, every reduction an example, and the examples run."""

import doctest
import importlib
from pathlib import Path

import numpy as np
import pytest
from reference import REDUCTIONS

import gpured as gr

DOCS = Path(__file__).parents[2] / "docs"
PAGES = [page for page in sorted(DOCS.rglob("*.md")) if "```pycon" in page.read_text()]


def test_every_public_name_is_documented():
    public = {name: getattr(gr, name) for name in gr.__all__}
    for cls in (gr.Array, gr.Expr, gr.Accumulator):
        public |= {f"{cls.__name__}.{n}": getattr(cls, n) for n in dir(cls) if n[0] != "_"}
    assert not [name for name, thing in public.items() if not thing.__doc__]


def test_completion_offers_only_public_names():
    # pytest rewrites an installed plugin's packages, and adds names that start with "@".
    assert [name for name in dir(gr) if name[0] not in "_@"] == sorted(gr.__all__)
    assert dir(gr.testing) == ["assert_allclose", "assert_array_equal"]


def test_the_table_of_functions_shows_its_names():
    names = sorted(gr.functions)
    assert repr(gr.functions) == f"<gpured.functions: {', '.join(names)}>"
    assert sorted(gr.functions._ipython_key_completions_()) == names
    assert len(gr.functions) == len(names)


def test_every_reduction_has_an_example():
    names = [*REDUCTIONS, "vecdot", "allclose", "array_equal", "reduce", "mapreduce"]
    names += ["lazy", "counting", "constant"]
    assert not [name for name in names if ">>>" not in getattr(gr, name).__doc__]


def test_the_examples_run():
    # Those with no examples are not imported, as some need an optional package.
    root = Path(gr.__file__).parents[1]
    sources = [s for s in root.glob("gpured/**/*.py") if ">>>" in s.read_text()]
    names = [".".join(s.relative_to(root).with_suffix("").parts) for s in sources]
    names.remove("gpured.__init__")
    failed = attempted = 0
    for name in ["gpured", *names]:
        outcome = doctest.testmod(
            importlib.import_module(name),
            extraglobs={"gr": gr, "np": np},
            optionflags=doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS,
        )
        failed, attempted = failed + outcome.failed, attempted + outcome.attempted
    assert attempted > len(REDUCTIONS)
    assert failed == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_in_the_manual_run(page):
    outcome = doctest.testfile(str(page), module_relative=False, globs={"gr": gr, "np": np})
    assert outcome.attempted > 0
    assert outcome.failed == 0
