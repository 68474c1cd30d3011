"""Where the wheel keeps the NCCL plugin.

    export NCCL_NET_PLUGIN=$(python -m weir.nccl)
"""

import sys
from pathlib import Path

from weir._library import lib


def plugin_path() -> Path:
    """The plugin beside the libweir that this package has loaded."""
    maps = Path("/proc/self/maps").read_text().splitlines()
    return Path()
