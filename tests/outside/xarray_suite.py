"""Runs xarray's tests of duck arrays on the default device. Arguments go to pytest."""

import sys
import tempfile

import pytest
from xarray.tests import test_duck_array_wrapping as suite

if __name__ == "__main__":
    attrs = {"array": "Array", "constructor": "to_device"}
    suite.NAMESPACE_ARRAYS["gpured"] = {"attrs": attrs, "xfails": {}}
    suite.NAMESPACES[:] = ["gpured"]
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(
            pytest.main(["-q", "--rootdir", folder, "--pyargs", suite.__name__, *sys.argv[1:]])
        )
