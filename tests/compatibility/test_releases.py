"""What each release stored still loads, and what was written against it still runs."""

import json
import pickle

import numpy as np
import pytest
from compatibility import stored
from support import case, check

import gpured as gr

pytestmark = pytest.mark.parametrize(
    "release", sorted(stored.FIXTURES.glob("*/")), ids=lambda folder: folder.name
)


def loaded(release, cases):
    """Each stored object with its name, and the values that it stands for."""
    expected = cases()
    for name, data in pickle.loads((release / f"{cases.__name__}.pickle").read_bytes()).items():
        with case(name):
            thing = pickle.loads(data)
        yield name, thing, expected[name][1]
        yield name, pickle.loads(pickle.dumps(thing)), expected[name][1]


def test_arrays(release):
    for name, x, values in loaded(release, stored.arrays):
        with case(name):
            assert (type(x), x.device) == (gr.Array, "cpu")
            check(x, values)


def test_exprs(release):
    for name, e, values in loaded(release, stored.exprs):
        with case(name):
            assert type(e) is gr.Expr
            check(e.compute(), values)
            check((e[::-1] + e[::-1]).T.compute(), (values[::-1] * 2).T)
            check(gr.max(e, axis=0), values.max(axis=0))
            gives_array = name == "of an Array" or name in ("constant", "counter")
            gives_array |= name in ("float counter", "viewed counter")
            assert type(e.compute()) is (gr.Array if gives_array else np.ndarray)


def test_exprs_of_dask_arrays(release):
    for name, e, values in loaded(release, stored.dask_exprs):
        with case(name):
            check(gr.sum(e, axis=0).compute(), values.sum(axis=0))
            check(gr.argmax(e[1:]).compute(), values[1:].argmax())


def test_accumulators(release):
    for name, total, _ in loaded(release, stored.accumulators):
        settings, dtype = stored.accumulator_settings()[name]
        a = stored.BATCHES.astype(dtype)
        total = total.__copy__()
        total.update(a[4:])
        expected = gr.mapreduce(settings.get("f"), settings["op"], a, axis=settings["axis"])
        pairs = zip(total.result(), expected, strict=True) if type(expected) is tuple else None
        for i, (got, want) in enumerate(pairs or [(total.result(), expected)]):
            with case(name, i):
                check(got, want, eps=4)


def accepts(new, old):
    """Whether every call that suits the old parameters means the same to the new ones."""
    positional = ("POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD", "VAR_POSITIONAL")
    for i, (name, kind, default) in enumerate(old):
        if name == "self":  # The dot passes it, so a method may be written in Python or in C.
            kind = "POSITIONAL_ONLY"
        if kind in positional:
            same = new[i] if i < len(new) else None
        else:
            same = next((p for p in new if p[0] == name), None)
        if same is None or same[1] not in (kind, "POSITIONAL_OR_KEYWORD"):
            return False
        is_named = kind in ("POSITIONAL_OR_KEYWORD", "KEYWORD_ONLY")
        if (is_named and same[0] != name) or default not in (None, same[2]):
            return False
    known = {name for name, _, _ in old}
    added = [p for p in new[len(old) :] if p[0] not in known and not p[1].startswith("VAR")]
    return all(default is not None for _, _, default in added)


def test_the_interface(release):
    old, new = json.loads((release / "interface.json").read_text()), stored.interface()
    assert not old.keys() - new.keys()
    changed = [
        name for name, row in old.items() if row and not (new[name] and accepts(new[name], row))
    ]
    assert not changed
