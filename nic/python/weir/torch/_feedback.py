"""Error feedback: what rounding took from a bucket's gradients joins them in the next step."""

from collections.abc import Sequence

import torch
from torch.utils.weak import WeakIdKeyDictionary


class Residuals:
    """One for each bucket, in host memory. Several models may share them."""

    def __init__(self) -> None:
        # By a bucket's first parameter: the identities of all its parameters, and its residual.
        self._buckets = WeakIdKeyDictionary()

    def of(self, parameters: Sequence[torch.Tensor], count: int) -> torch.Tensor:
        """A bucket that DDP has rebuilt starts from zeros."""
        layout = [id(each) for each in parameters]
        known, residual = self._buckets.get(parameters[0], (None, None))
        if known != layout or len(residual) != count:
            for each in parameters:
                self._buckets.pop(each, None)
            residual = torch.zeros(count, dtype=torch.float32, device="cpu")
            self._buckets[parameters[0]] = layout, residual
        return residual

    def clear(self) -> None:
        self._buckets.clear()
