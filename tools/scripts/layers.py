"""Which folders may include which."""

import re
from collections.abc import Iterator
from pathlib import Path

# Each layer may use the earlier layers that it lists, and all that those may use. A file belongs to
# the layer with the longest prefix of its path. "rte_" stands for DPDK.
USES = {
    "rte_": "",
    "dataplane/base/": "",
    "dataplane/wire/": "dataplane/base/",
    "dataplane/socket/": "dataplane/wire/",
    "dataplane/memif/": "rte_ dataplane/wire/",
    "dataplane/reduce/": "dataplane/wire/",
    "dataplane/aggregate/": "dataplane/reduce/",
    "dataplane/trains/": "dataplane/aggregate/ dataplane/socket/",
    "dataplane/roce/": "dataplane/aggregate/",
    "dataplane/forward/ipv4.": "dataplane/wire/",
    "dataplane/telemetry/": "dataplane/forward/ipv4.",
    "dataplane/dpdk/devargs.": "",
    "dataplane/dpdk/": "rte_ dataplane/dpdk/devargs. dataplane/socket/",
    "dataplane/forward/": "dataplane/dpdk/ dataplane/forward/ipv4.",
    "dataplane/buffer/": "dataplane/dpdk/ dataplane/aggregate/ dataplane/socket/",
    "dataplane/port/": "dataplane/buffer/ dataplane/memif/",
    "dataplane/egress/": "dataplane/port/ dataplane/forward/ dataplane/telemetry/",
    "dataplane/runtime/": "dataplane/egress/ dataplane/roce/",
    "dataplane/nodes/": "dataplane/runtime/ dataplane/trains/",
    "dataplane/worker/": "dataplane/nodes/",
    "ctrl/log/": "",
    "ctrl/jobs/": "dataplane/aggregate/",
    "ctrl/config/": "ctrl/jobs/ dataplane/dpdk/devargs. dataplane/roce/ dataplane/telemetry/",
    "ctrl/csv/": "ctrl/config/",
    "ctrl/http/": "ctrl/config/ dataplane/socket/",
    "ctrl/page/": "ctrl/http/",
    "ctrl/api/": "ctrl/config/",
    "ctrl/shell/": "rte_ ctrl/api/ ctrl/http/ ctrl/log/",
    "ctrl/plan/": "ctrl/config/",
    "ctrl/controller/": "ctrl/api/ ctrl/log/ ctrl/page/ ctrl/plan/ dataplane/socket/",
    "ctrl/place/": "ctrl/csv/ ctrl/plan/",
    "ctrl/place/service/": "ctrl/place/ ctrl/api/ ctrl/http/ ctrl/log/ dataplane/socket/",
    "ctrl/switch/views.": "ctrl/api/ dataplane/forward/",
    "ctrl/switch/daemon/": "ctrl/config/ ctrl/log/ dataplane/worker/",
    "ctrl/switch/net/": "ctrl/switch/views. ctrl/log/ dataplane/nodes/",
    "ctrl/switch/jobs/": "ctrl/switch/net/",
    "ctrl/switch/": "ctrl/switch/daemon/ ctrl/switch/jobs/",
    "ctrl/switch/api/": "ctrl/switch/ ctrl/page/",
    "nic/include/": "",
    "nic/dpu/": "dataplane/base/",
    "nic/protocol/link.": "dataplane/wire/",
    "nic/protocol/roster.": "dataplane/wire/",
    "nic/protocol/settings.": "nic/protocol/roster.",
    "nic/protocol/call/streaming.": "dataplane/wire/",
    "nic/protocol/call/": "dataplane/reduce/ nic/protocol/call/streaming.",
    "nic/protocol/balance/": "nic/protocol/call/",
    "nic/protocol/reliability/": "nic/protocol/call/ nic/protocol/link.",
    "nic/protocol/membership/": (
        "nic/protocol/reliability/ nic/protocol/balance/ nic/protocol/settings."
    ),
    "nic/protocol/quorum/": "nic/protocol/membership/",
    "nic/protocol/failover/": "nic/protocol/quorum/",
    "nic/protocol/": "nic/protocol/failover/",
    "nic/transport/error.": "",
    "nic/transport/signals_blocked.": "",
    "nic/transport/": (
        "nic/transport/error. nic/transport/signals_blocked. nic/protocol/link. dataplane/socket/"
        " nic/protocol/call/streaming."
    ),
    "nic/transport/dpdk/": "nic/transport/ dataplane/dpdk/ dataplane/memif/",
    "nic/aggregator/": "ctrl/jobs/ dataplane/trains/ nic/protocol/roster. nic/transport/",
    "nic/library/thread.": "nic/transport/error. nic/transport/signals_blocked.",
    "nic/library/variable.": "nic/transport/error. dataplane/base/",
    "nic/nccl/abi.": "",
    "nic/nccl/": "nic/nccl/abi. nic/library/thread. nic/library/variable. dataplane/socket/",
    "nic/library/": "nic/library/thread. nic/library/variable. nic/aggregator/ nic/protocol/",
    "nic/host/": "nic/library/",
    "nic/library/api.": "nic/host/",
    "tools/weir/launch/": "dataplane/base/",
    "tools/weir/bench/": "ctrl/csv/",
    "tools/weir/collect/": "dataplane/telemetry/",
    "tools/weir/doctor/": "ctrl/switch/daemon/ nic/nccl/abi.",
    "tools/weir/lab/": "ctrl/http/ tools/weir/launch/",
    "tools/weir/": (
        "ctrl/controller/ ctrl/place/service/ ctrl/shell/ ctrl/switch/api/ nic/dpu/ "
        "tools/weir/bench/ tools/weir/collect/ tools/weir/doctor/ tools/weir/lab/"
    ),
}
PRODUCT = ("dataplane/", "ctrl/", "nic/", "tools/weir/")
CHECKED = (*PRODUCT, "rte_", "tools/", "tests/", "../")
INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)')

# A layer that lists a later one fails here, so there can be no cycle.
ALLOWED: dict[str, set[str]] = {}
for name, uses in USES.items():
    ALLOWED[name] = {name}.union(*(ALLOWED[used] for used in uses.split()))


def layer_of(path: str) -> str:
    return max((prefix for prefix in USES if path.startswith(prefix)), key=len, default="")


def violations(path: str, text: str) -> Iterator[str]:
    if not path.startswith(PRODUCT):
        return
    if not (layer := layer_of(path)):
        yield f"{path}: its folder is missing from tools/scripts/layers.py"
        return
    for number, line in enumerate(text.splitlines(), start=1):
        match = INCLUDE.match(line)
        if match and match[1].startswith(CHECKED) and layer_of(match[1]) not in ALLOWED[layer]:
            yield f"{path}:{number}: includes {match[1]}, which {layer} may not use"


def check(files: list[str]) -> bool:
    found = [line for path in files for line in violations(path, Path(path).read_text())]
    for line in found:
        print(line)
    return not found
