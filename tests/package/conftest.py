import os

import pytest


@pytest.fixture(scope="session")
def environment():
    """Unlike in the other suites, nothing here leads to the build."""
    variables = {name: value for name, value in os.environ.items() if not name.startswith("WEIR_")}
    return variables | {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"}
