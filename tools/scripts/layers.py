"""Which folders may include which."""

import re
from collections.abc import Iterator
from pathlib import Path

# The longest prefix of a file's path gives the folders that it may include from.
MAY_INCLUDE = {
    "dataplane/wire/": ("dataplane/wire/",),
    "dataplane/reduce/": ("dataplane/wire/", "dataplane/reduce/"),
    "dataplane/aggregate/": ("dataplane/wire/", "dataplane/reduce/", "dataplane/aggregate/"),
    "dataplane/": ("dataplane/",),
    "ctrl/": ("dataplane/", "ctrl/"),
    "nic/": ("dataplane/wire/", "dataplane/reduce/", "nic/"),
    "tools/": ("dataplane/", "ctrl/", "nic/", "tools/"),
}
WITHOUT_DPDK = (
    "dataplane/wire/",
    "dataplane/reduce/",
    "dataplane/aggregate/",
    "dataplane/roce/",
    "dataplane/telemetry/",
    "nic/include/",
)
OUR_FOLDERS = ("dataplane/", "ctrl/", "nic/", "tools/", "tests/", "../")
INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)')


def violations(path: str, text: str) -> Iterator[str]:
    layer = max((prefix for prefix in MAY_INCLUDE if path.startswith(prefix)), key=len, default="")
    if not layer:
        return
    for number, line in enumerate(text.splitlines(), start=1):
        if not (match := INCLUDE.match(line)):
            continue
        header = match[1]
        if header.startswith(OUR_FOLDERS) and not header.startswith(MAY_INCLUDE[layer]):
            allowed = ", ".join(MAY_INCLUDE[layer])
            yield f"{path}:{number}: includes {header}, but {layer} may use only {allowed}"
        elif header.startswith("rte_") and path.startswith(WITHOUT_DPDK):
            yield f"{path}:{number}: includes {header}, but this folder must build without DPDK"


def check(files: list[str]) -> bool:
    found = [line for path in files for line in violations(path, Path(path).read_text())]
    for line in found:
        print(line)
    return not found
