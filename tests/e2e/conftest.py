"""What several of the end-to-end files use."""

import os
import subprocess

import pytest


@pytest.fixture
def no_root():
    """What to put before a command to run it with no privileges."""
    if os.geteuid() != 0:
        return ()
    if subprocess.run(["unshare", "--user", "true"], check=False).returncode != 0:
        pytest.skip("this machine allows no user namespace in which to give up root")
    return ("unshare", "--user")
