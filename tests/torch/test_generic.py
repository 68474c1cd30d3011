"""A slice of PyTorch's generic backend tests. `tools/check generic` runs them all."""

from tests.torch.conftest import generic_outcomes

SLICE = """
all_gather_coalesced_complex all_reduce_coalesced_group_product all_reduce_sum_async
barrier_timeout_arg batch_isend_irecv_gloo_tags broadcast_group
ddp_forward_backward_hook ddp_logging_data_cpu ddp_comm_hook_logging
ddp_sync_module_states ddp_uneven_input_exception
gather_checks isend_autograd_profiler monitored_barrier_wait_all_ranks
new_subgroups_by_enumeration_negative_input_rank reduce_sum_twice scatter_complex
send_recv_any_source_autograd_profiler sparse_all_reduce_sum
""".split()  # noqa: SIM905


def test_a_slice_passes(run, switch_address):
    pattern = f"^test_({'|'.join(SLICE)})$"
    outcomes, logs = generic_outcomes(run, "weir", switch_address(), pattern)
    assert outcomes["passed"] == {f"test_{name}" for name in SLICE}, logs
