"""SciPy, scikit-learn and einops on Arrays, against themselves on ndarrays.

SciPy reads SCIPY_ARRAY_API when it is imported, so test_consumers.py runs this as a script.
"""

import os
import sys
import warnings

import numpy as np
import sklearn
from einops import array_api as einops
from scipy import special, stats
from sklearn import metrics, preprocessing
from sklearn.metrics import pairwise
from support import case, check, put, quietly

import gpured as gr

CALLS = {
    stats: """
        describe(x); describe(i, axis=None); gmean(p, weights=q, axis=1); hmean(p); pmean(p, 3)
        skew(x, axis=1, keepdims=True); skew(n); skew(n[:, 0], nan_policy="omit")
        kurtosis(x, bias=False); mode(i); moment(x, [2, 3]); kstat(x[:, 0], 3); variation(p); sem(x)
        tmean(x, (-1, 1), axis=0); tvar(x, (-1, 1)); tmax(x, 1); trim_mean(x, 0.2); gstd(p)
        iqr(x, axis=0); median_abs_deviation(x); quantile(n, 0.3, nan_policy="omit"); rankdata(i)
        zscore(n, nan_policy="omit"); entropy(p); entropy(p, q, axis=1); circmean(x, axis=0)
    """,
    special: """
        logsumexp(x); logsumexp(n, axis=1, keepdims=True); logsumexp(i, axis=0)
        logsumexp(x, axis=0, b=p - 0.5, return_sign=True); logsumexp(x[:0], axis=0)
        softmax(x, axis=1); log_softmax(x); expit(i); xlogy(2, p)
    """,
    preprocessing: """
        StandardScaler().fit_transform(n); StandardScaler().fit(x, sample_weight=p[:, 0]).var_
        StandardScaler().partial_fit(x).partial_fit(p).inverse_transform(y)
        MinMaxScaler(clip=True).fit(n).transform(y * 3); MaxAbsScaler().fit_transform(x)
        Normalizer().fit_transform(x); normalize(x, "l1", axis=0)
    """,
    pairwise: """
        euclidean_distances(x); euclidean_distances(x, y, squared=True); cosine_similarity(x, y)
        cosine_distances(x); pairwise_distances(x, y); rbf_kernel(x, y); polynomial_kernel(x, y)
        chi2_kernel(p, q); paired_euclidean_distances(x, p); pairwise_distances_argmin(x, y)
    """,
    metrics: 'median_absolute_error(x, p, multioutput="raw_values")',
    einops: """
        reduce(x, "(a b) c -> c a", "mean", b=3); reduce([x, p], "k a c -> a", "max")
        rearrange(x, "(a b) c -> b (c a)", b=3); repeat(x, "a c -> a (c k) j", k=2, j=3)
    """,
}
EDGES = [-np.inf, -2, -1, -0.0, 0, 1e-30, 0.3, 0.5 + 1e-6, 0.500002, 1, 3, 1e30, np.inf, np.nan]


def inputs(dtype):
    rng = np.random.default_rng(0)
    x, y, (p, q) = rng.normal(size=(9, 4)), rng.normal(size=(5, 4)), rng.uniform(0.1, 1, (2, 9, 4))
    floats = {"x": x, "y": y, "p": p, "q": q, "n": np.where(p < 0.25, np.nan, x)}
    return {name: a.astype(dtype) for name, a in floats.items()} | {"i": rng.integers(0, 4, (9, 4))}


def leaves(result):
    return [x for item in result for x in leaves(item)] if isinstance(result, tuple) else [result]


def check_on(device, result, expected, **tolerance):
    assert (type(result), result.device) == (gr.Array, device), repr(result)
    check(result, expected, **tolerance)


def results_match_with_no_download(device, dtype):
    host = inputs(dtype)
    ours = {name: put(a, device) for name, a in host.items()}
    for module, calls in CALLS.items():
        for call in calls.strip().replace("\n", ";").split(";"):
            with case(call.strip(), dtype):
                with quietly():
                    expected = eval(call, vars(module) | host)
                got = eval(call, vars(module) | ours)
                for result, values in zip(leaves(got), leaves(expected), strict=True):
                    check_on(device, result, values, eps=64, scale=1)


def special_functions_hold_at_their_edges(device, dtype):
    x, y = np.meshgrid(np.array(EDGES, dtype), np.array(EDGES, dtype))
    for name in "erf erfc expit gammaln logit ndtr entr rel_entr xlogy xlog1py".split():
        function = getattr(special, name)
        operands = (x, y)[: function.__wrapped__.nin]
        with case(name, dtype):
            got = function(*[put(a, device) for a in operands])
            check_on(device, got, function(*operands), eps=8, scale=name == "gammaln")
    out = gr.empty(x.shape, dtype, device=device)
    assert special.expit(put(x, device), out=out) is out
    check(out, special.expit(x), eps=8)


def other_special_functions_say_that_they_use_the_host(device):
    x = inputs("f8")["x"]
    with warnings.catch_warnings(record=True, action="always") as caught:
        result = stats.ttest_1samp(put(x, device), 0.0)
    check_on(device, result.pvalue, stats.ttest_1samp(x, 0.0).pvalue, eps=64)
    said = ["scipy.special.stdtr" in str(w.message) and "host" in str(w.message) for w in caught]
    assert said == ([] if device == "cpu" else [True])
    out = gr.zeros(x.shape, device=device)
    with quietly():
        assert special.gamma(put(x, device), out) is out
    check(out, special.gamma(x))


def refuse_to_convert(*args, **kwargs):
    raise AssertionError("a library turned an Array into an ndarray")


if __name__ == "__main__":
    gr.Array.__array__ = gr.Array.__dlpack__ = refuse_to_convert
    device = os.environ["GPURED_DEVICE"] = sys.argv[1]
    sklearn.set_config(array_api_dispatch=True)
    for dtype in ("f4", "f8"):
        results_match_with_no_download(device, dtype)
        special_functions_hold_at_their_edges(device, dtype)
    other_special_functions_say_that_they_use_the_host(device)
