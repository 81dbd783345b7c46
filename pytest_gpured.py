"""The `gpured_device` fixture.

pytest loads every installed plugin at start-up, so this module stands outside the package and
imports it only for a test that asks for the fixture.
"""

import pytest


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "gpured_device" in metafunc.fixturenames:
        import gpured

        metafunc.parametrize("gpured_device", gpured.devices(), indirect=True)


@pytest.fixture
def gpured_device(request: pytest.FixtureRequest) -> str:
    """Runs the test once for each name in `gpured.devices()`."""
    return str(request.param)
