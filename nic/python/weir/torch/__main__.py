"""Runs an unchanged script with Weir in the place of Gloo and NCCL.

Usage: python -m weir.torch SCRIPT [ARGUMENT...]
       python -m weir.torch -m MODULE [ARGUMENT...]

Python processes that the script starts get Weir too.
"""

import os
import subprocess
import sys
from pathlib import Path
from typing import NoReturn


def main(arguments: list[str]) -> NoReturn:
    if arguments[:1] in (["-h"], ["--help"]):
        print(__doc__.strip())
        sys.exit(0)
    is_named = arguments[:1] in (["-m"], ["-c"]) and len(arguments) > 1
    if not is_named and (not arguments or arguments[0].startswith("-")):
        print("weir.torch: give a script, or -m and a module; see --help", file=sys.stderr)
        sys.exit(2)
    if sys.flags.ignore_environment or sys.flags.no_site:
        print("weir.torch: Python's -E, -I and -S keep Weir out of the script", file=sys.stderr)
        sys.exit(2)
    # A new interpreter gives the script a clean start, and its children inherit the same path.
    paths = [str(Path(__file__).with_name("_startup")), os.environ.get("PYTHONPATH")]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
    flags = subprocess._args_from_interpreter_flags()  # type: ignore[attr-defined]
    if getattr(sys.stdout, "write_through", False):
        flags.append("-u")
    os.execv(sys.executable, [sys.executable, *flags, *arguments])


if __name__ == "__main__":
    main(sys.argv[1:])
