"""Starting ranks is slow, so one launch runs many checks.

Usage: checks.py MODULE[:CHECK]...
"""

import contextlib
import importlib
import os
import sys
import time


@contextlib.contextmanager
def raises(kind, *words):
    try:
        yield
    except kind as error:
        assert all(word in str(error) for word in words), f"{words} are not all in: {error}"
    else:
        raise AssertionError(f"no {kind.__name__} was raised")


def count_threads():
    return len(os.listdir("/proc/self/task"))


def await_condition(condition, describe=lambda: "it never held"):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline, describe()
        time.sleep(0.01)


def await_threads(most):
    """Weir's threads stay for a moment after their work."""
    await_condition(lambda: count_threads() <= most, lambda: f"{count_threads()} > {most} threads")


def main():
    count = 0
    for argument in sys.argv[1:]:
        module, _, only = argument.partition(":")
        for name, check in list(vars(importlib.import_module(module)).items()):
            if name.startswith("check_") and only in name:
                started = time.monotonic()
                check()
                count += 1
                if os.environ.get("RANK", "0") == "0":
                    print(f"{module}.{name}: {time.monotonic() - started:.1f} s", flush=True)
    assert count > 0
    os.write(1, b"all checks passed\n")


if __name__ == "__main__":
    main()
