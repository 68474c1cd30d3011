"""Python runs this at its start, once `python -m weir.torch` has put this folder on the path.

It imports nothing heavy: Weir takes over only if the process imports torch.
"""

import importlib
import importlib.machinery
import importlib.util
import os
import sys
from collections.abc import Sequence
from types import ModuleType


class _AfterTorch:
    def find_spec(
        self, name: str, _path: Sequence[str] | None, _target: ModuleType | None = None, /
    ) -> importlib.machinery.ModuleSpec | None:
        if name != "torch":
            return None
        # Libraries also look for torch without importing it, so this finder has to stay.
        others = (finder.find_spec(name, None) for finder in sys.meta_path if finder is not self)
        spec = next(filter(None, others), None)
        if spec is not None and spec.loader is not None:
            load = spec.loader.exec_module

            def load_and_take_over(module: ModuleType) -> None:
                load(module)
                importlib.import_module("weir.torch._takeover").take_over()

            spec.loader.exec_module = load_and_take_over  # type: ignore[method-assign]
        return spec


def _run_the_hidden_one() -> None:
    """The user or the distribution may have a sitecustomize too."""
    here = os.path.dirname(__file__)
    sys.path[:] = [folder for folder in sys.path if folder != here]
    spec = importlib.machinery.PathFinder.find_spec(__name__)
    if spec is not None and spec.loader is not None:
        sys.modules[__name__] = module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)


sys.meta_path.insert(0, _AfterTorch())
_run_the_hidden_one()
