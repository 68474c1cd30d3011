"""Every method of PyTorch's backend, group and work either works or says that it does not.

A method that these tables lack fails the walk, so that one which PyTorch adds gets a decision.
"""

import warnings
from datetime import timedelta

import torch
import torch.distributed as dist
import weir
from checks import raises
from groups import IS_NEW, RANK, SIZE, backend_of

warnings.simplefilter("ignore", FutureWarning)

C10D = torch._C._distributed_c10d
CPU = torch.device("cpu")
RANKS = torch.arange(1.0, SIZE + 1)
TOTAL = RANKS.sum()
MINUTE = timedelta(minutes=1)


def mine(length=1):
    return torch.full((length,), RANK + 1.0)


def rooms(count=SIZE):
    return list(torch.zeros(count, 1))


def gives(expected, *arguments):
    """A collective that leaves `expected` in its first argument."""

    def flat(value):
        return torch.cat([*map(flat, value)]) if isinstance(value, list) else value.view(-1)

    def check(method):
        given = [each() if callable(each) else each for each in arguments]
        method(*given).wait()
        return expected is None or bool((flat(given[0]) == expected).all())

    return check


def refused(*words, arguments=()):
    def check(method):
        with raises(RuntimeError, *words):
            method(*arguments)
        return True

    return check


def returns(expected, *arguments):
    return lambda method: method(*arguments) == expected


def sends(method, receive):
    sending = method([mine()], (RANK + 1) % SIZE, 5)
    receive(found := [torch.zeros(1)]).wait()
    return sending.wait() and found[0] == (RANK - 1) % SIZE + 1


def calls_of(target):
    """What a group and a backend have in common."""
    at_root, before = RANK == 0, (RANK - 1) % SIZE
    one, whole = lambda: [mine()], lambda: torch.zeros(SIZE)
    gather_single = gives(RANKS if at_root else None, whole, mine, dist.GatherOptions)
    scatter_sum = gives(SIZE * (RANK + 1), mine, RANKS)
    all_to_all = gives(RANKS, whole, mine(SIZE), [], [], dist.AllToAllOptions)
    gather_many = gives(RANKS, lambda: [whole()], one)
    scatter_many = gives(SIZE * (RANK + 1), one, [RANKS])

    def receive(found):
        return target.recv(found, before, 5)

    return {
        "rank": returns(RANK),
        "size": returns(SIZE),
        "name": returns("weir"),
        "_get_backend_name": returns("weir"),
        "allreduce": gives(TOTAL, one),
        "allreduce_coalesced": gives(TOTAL, lambda: [mine(), mine(2)]),
        "broadcast": gives(1, one),
        "reduce": gives(TOTAL if at_root else None, one),
        "allgather": gives(RANKS, lambda: [rooms()], one),
        "allgather_coalesced": gives(RANKS, lambda: [[each] for each in rooms()], one),
        "all_gather_single": gives(RANKS, whole, mine),
        "_allgather_base": gives(RANKS, whole, mine),
        "all_gather_single_coalesced": gather_many,
        "allgather_into_tensor_coalesced": gather_many,
        "gather": gives(RANKS if at_root else None, [rooms()] if at_root else [], one),
        "gather_single": gather_single,
        "gather_into_tensor": gather_single,
        "scatter": gives(RANK + 1, rooms(1), [list(RANKS.split(1))] if at_root else []),
        "reduce_scatter": gives(SIZE * (RANK + 1), one, [list(RANKS.split(1))]),
        "reduce_scatter_single": scatter_sum,
        "_reduce_scatter_base": scatter_sum,
        "reduce_scatter_single_coalesced": scatter_many,
        "reduce_scatter_tensor_coalesced": scatter_many,
        "all_to_all_single": all_to_all,
        "alltoall_base": all_to_all,
        "alltoall": gives(RANKS, rooms, [mine()] * SIZE),
        "send": lambda method: sends(method, receive),
        "recv": lambda _: sends(target.send, receive),
        "recv_anysource": lambda method: sends(target.send, lambda found: method(found, 5)),
        "barrier": gives(None),
        "monitored_barrier": returns(None, MINUTE),
        "set_timeout": lambda method: method(MINUTE) or timeout_of(target) == MINUTE,
        "_add_ephemeral_timeout": lambda method: extends(target, method),
        "_get_sequence_number_for_group": lambda method: counts(target, method),
        "_set_sequence_number_for_group": returns(None),
        "_enable_collectives_timing": returns(None),
        "_wait_for_pending_works": lambda method: drains(target, method),
        "_register_on_completion_hook": refused("onCompletion hook", arguments=[print]),
        "bound_device_id": None,
        "supports_reconfigure": False,
        "get_reconfigure_handle": refused("reconfigur"),
        "reconfigure": lambda method: refused("reconfigur", arguments=[options()])(method),
        "supports_window": False,
        "new_window": refused("does not support new_window"),
        "supports_abort_hooks": False,
        "register_abort_hook": refused("does not support", arguments=[1, print]),
        "unregister_abort_hook": refused("does not support", arguments=[1]),
    }


def options():
    return C10D.ReconfigureOptions()


def timeout_of(target):
    work = target.barrier()
    work.wait()
    return work.timeout


def extends(target, method):
    before = timeout_of(target)
    method(MINUTE)
    return [timeout_of(target), timeout_of(target)] == [before + MINUTE, before]


def counts(target, method):
    before = method()
    target.barrier().wait()
    return method() == before + 1


def drains(target, method):
    target.allreduce([tensor := mine(100_000)])
    method()
    return bool((tensor == TOTAL).all())


def coalesces(target, start, end):
    start()
    target.allreduce([first := mine()])
    target.broadcast([second := mine()])
    return end().wait() and (first, second) == (TOTAL, 1)


def walk(interface, target, checks, elsewhere):
    """A check is a function of the method, or a property's value. `elsewhere` have other tests."""
    for name, member in vars(interface).items():
        is_method = type(member).__name__ in ("property", "instancemethod", "function")
        if not is_method or name.startswith(("__", "_pybind11")) or name in elsewhere:
            continue
        assert name in checks, f"{interface.__name__}.{name} is new: make it work, or refuse it"
        check = checks[name]
        if isinstance(check, Exception):
            with raises(type(check), *check.args):
                getattr(target, name)
        else:
            found = getattr(target, name)
            assert check(found) if callable(check) else found == check, (interface, name)


def check_the_group():
    group = dist.new_group()
    checks = calls_of(group) | {
        "_start_coalescing": lambda method: coalesces(
            group, lambda: method(CPU), lambda: group._end_coalescing(CPU)
        ),
        "get_group_store": lambda method: isinstance(method(), dist.Store),
        "_device_types": lambda found: {each.type for each in found} == {"cpu", "cuda"},
        "_get_backend": lambda method: method(CPU).rank() == RANK,
        "get_backend": lambda method: method(CPU).name() == ("weir" if IS_NEW else "gloo"),
        "_has_hooks": returns(False),
        "group_name": lambda found: C10D._resolve_process_group(found) is group,
        "group_desc": "undefined",
        "use_pg_for_symm_mem_rendezvous": False,
        "boxed": lambda method: dist.ProcessGroup.unbox(method()).size() == SIZE,
    }
    pytorchs_own = {"_id", "_backend_id", "_register_backend", "_set_default_backend"}
    pytorchs_own |= {"_set_group_name", "_set_group_desc"}
    hooks = {f"{un}register_{when}_hook" for un in ("", "un") for when in ("pre", "post")}
    others = {"_end_coalescing", "abort", "shutdown", "split_group", "merge_remote_group"}
    walk(dist.ProcessGroup, group, checks, pytorchs_own | hooks | others)
    dist.destroy_process_group(group)


def check_the_backend():
    if not IS_NEW:
        return
    group = dist.new_group()
    backend = backend_of(group)
    sparse = torch.ones(1).to_sparse()
    checks = calls_of(backend) | {
        "_start_coalescing": lambda method: coalesces(backend, method, backend._end_coalescing),
        "allreduce_sparse": lambda method: method([sparse]).wait() and sparse.to_dense() == SIZE,
        "supports_splitting": True,
        "supports_shrinking": True,
        "supports_coalescing": torch.cuda.is_available(),
        "_supports_time_estimate": False,
        "_start_time_estimate": refused("does not support time estimation"),
        "_end_time_estimate": refused("does not support time estimation"),
        "supports_tensor_alloc": returns(False, CPU),
        "allocate_tensor": lambda method: refused("does not support")(
            lambda: method(1, dtype=torch.float32, device=CPU)
        ),
        "mem_allocator": RuntimeError("does not support getMemAllocator"),
        "suspend": refused("does not support suspend"),
        "resume": refused("does not support resume"),
        "memory_stats": refused("does not support getMemoryStats"),
        "eager_connect_single_device": returns(None, CPU),
        "options": lambda found: (found.backend, found._timeout) == ("weir", timeout_of(backend)),
        "get_error": returns(C10D.ErrorType.SUCCESS),
    }
    pytorchs_own = {"_set_group_uid", "setUsePgForSymmMemRendezvous"}
    others = {"_end_coalescing", "abort", "shutdown", "split", "merge", "shrink"}
    walk(C10D.Backend, backend, checks, pytorchs_own | others)
    dist.destroy_process_group(group)


def check_the_work():
    group = dist.new_group(timeout=MINUTE)
    work = dist.all_reduce(mine(), group=group, async_op=True)
    work.wait()
    checks = {
        "wait": returns(True),
        "is_completed": returns(True),
        "is_success": returns(True),
        "exception": returns(None),
        "result": returns([TOTAL]),
        "source_rank": refused("only a receive"),
        "_source_rank": refused("only a receive"),
        "synchronize": returns(None),
        "block_current_stream": returns(None),
        "get_future": lambda method: method().wait() == [TOTAL],
        "get_future_result": lambda method: method().wait() == C10D.WorkResult.SUCCESS.value,
        "_get_op_type": returns(C10D.OpType.ALLREDUCE.value),
        "_get_duration": lambda method: 0 < method() < 60_000,
        "_get_sequence_number": returns(1),
        "timeout": MINUTE,
        "boxed": lambda method: dist.Work.unbox(method()).wait(),
    }
    walk(dist.Work, work, checks, set())

    dist.barrier()
    if RANK < 2:  # A third rank might learn of the failure before its call.
        work = dist.all_reduce(mine(1 + RANK), group=group, async_op=True)
        assert work.get_future_result().wait() == C10D.WorkResult.COMM_ERROR.value
        assert not work.is_success() and isinstance(work.exception(), weir.MismatchError)
        assert not IS_NEW or backend_of(group).get_error() == C10D.ErrorType.COMM_ERROR
    dist.barrier()
    dist.destroy_process_group(group)
