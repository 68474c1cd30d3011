"""Has every rank join before any makes the release's mismatched call.

Otherwise a slow rank gets the mismatch from its join, where the release's check does not expect it.
"""

import buffers

_another = buffers.another


def _another_once_all_have_joined(name, **options):
    communicator = _another(name, **options)
    if name == "mismatch":
        buffers.COMM.barrier()
    return communicator


buffers.another = _another_once_all_have_joined
