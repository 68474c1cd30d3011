"""PyTorch's generic backend tests. tests/torch has a quick slice of them."""

import pytest

from tests.torch.conftest import environment, generic_outcomes, switch_address  # noqa: F401


def passed_on(run, backend, switch):
    """Some tests need four ranks."""
    outcomes, logs = generic_outcomes(run, backend, switch)
    pattern = f"^({'|'.join(outcomes['skipped'])})$"
    on_four, more_logs = generic_outcomes(run, backend, switch, pattern, ranks=4)
    return outcomes["passed"] | on_four["passed"], logs + more_logs


@pytest.mark.timeout(9000)
def test_weir_passes_all_that_gloo_passes(run, switch_address):  # noqa: F811
    switch = switch_address()
    weir, logs = passed_on(run, "weir", switch)
    gloo, _ = passed_on(run, "gloo", switch)
    print(f"Gloo passes {len(gloo)} and Weir {len(weir)}")
    assert len(gloo) >= 183
    assert gloo - weir == set(), logs
