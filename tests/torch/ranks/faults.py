"""Jobs that fail, or that end badly. Ranks are forked from here, which saves importing PyTorch.

WEIR_SWITCH is a switch with a short lease, and SMALL_SWITCH one with room for a single job.
"""

import atexit
import faulthandler
import os
import signal
import socket
import sys
import tempfile
import time
from datetime import timedelta
from unittest import mock

import torch
import torch._dynamo  # DDP imports it, which is slow: once here serves every rank.
import torch.distributed as dist
import weir.torch
from checks import raises
from weir.torch import _stock

SIZE = 3
NO_SWITCH = {"WEIR_SWITCH": "", "WEIR_RANK_TREES": ""}
FALLBACK = {"WEIR_FALLBACK": "gloo"}


def exit_quickly():
    """Skips the interpreter's teardown, which takes seconds with PyTorch loaded."""
    atexit._run_exitfuncs()
    os._exit(0)


def run_ranks(body, ranks=(0, 1, 2), statuses=None, leave=exit_quickly, **variables):
    """Returns each rank's standard error. A variable's value may be a list, by rank."""
    # While this is bound, the kernel gives its port to nobody else, but the store may listen on it.
    reserved = socket.socket()
    reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    reserved.bind(("127.0.0.1", 0))
    variables = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": reserved.getsockname()[1]} | variables
    children = []
    for rank in ranks:
        output = tempfile.TemporaryFile("w+")  # noqa: SIM115
        if (pid := os.fork()) == 0:
            os.dup2(output.fileno(), 2)
            faulthandler.enable()
            faulthandler.dump_traceback_later(120, exit=True)
            for name, value in (variables | {"RANK": rank, "WORLD_SIZE": SIZE}).items():
                os.environ[name] = str(value[rank] if isinstance(value, list) else value)
            body(rank)  # An exception ends this process as it would a user's.
            leave()
        children.append((pid, output))
    found = [os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) for pid, _ in children]
    reserved.close()
    texts = [output.seek(0) or output.read() for _, output in children]
    assert found == (statuses or [0] * len(children)), f"statuses {found}:\n" + "\n".join(texts)
    return texts


def assert_sums(group=None):
    dist.all_reduce(tensor := torch.ones(1000), group=group)
    assert bool((tensor == SIZE).all())


def all_fail_at_start(kind, *words, **variables):
    def body(_):
        with raises(kind, *words):
            dist.init_process_group("weir")

    run_ranks(body, **variables)


def all_fall_back(cause, **variables):
    def body(_):
        dist.init_process_group("weir")
        with mock.patch.object(
            _stock, "create_stock_group", wraps=_stock.create_stock_group
        ) as made:
            subgroup = dist.new_group()
        made.assert_called_once()  # Plain Gloo would not find the right address.
        for group in (None, subgroup):
            assert_sums(group)
            assert "gloo" in dist.get_backend(group)
        dist.destroy_process_group()

    warned = "".join(run_ranks(body, **FALLBACK, **variables))
    assert warned.count("RuntimeWarning: Weir is falling back to Gloo") == 1, warned
    assert cause in warned, warned


def check_an_unreachable_switch():
    with socket.socket(type=socket.SOCK_DGRAM) as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        nowhere = {"WEIR_SWITCH": address, "WEIR_TIMEOUT": 1}
        all_fail_at_start(weir.SwitchError, address, "did not answer", **nowhere)
        all_fall_back("did not answer", **nowhere)
        all_fail_at_start(weir.SwitchError, address, WEIR_FALLBACK=["gloo", "", "gloo"], **nowhere)

        # The ranks that reach it would wait 30 minutes for the one that does not.
        works = os.environ["WEIR_SWITCH"]
        partly = {"WEIR_SWITCH": [works, address, works], "WEIR_TIMEOUT": ["", 1, ""]}
        all_fail_at_start(weir.SwitchError, "rank 1", address, **partly)
        all_fall_back("rank 1", **partly)


def check_a_full_switch():
    small = os.environ["SMALL_SWITCH"]

    def subgroup_and_hook(_):
        dist.init_process_group("weir")
        with raises(weir.RefusedError, "full"):
            dist.new_group()
        os.environ.update(FALLBACK)
        assert_sums(dist.new_group())
        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1))
        model.register_comm_hook(weir.torch.HookState(), weir.torch.allreduce_hook)
        model(torch.tensor([float(dist.get_rank())])).backward()
        assert model.module.weight.grad.item() == 1
        dist.destroy_process_group()

    run_ranks(subgroup_and_hook, WEIR_SWITCH=small)
    occupant = weir.Communicator(0, 1, "occupant", switches=small)
    all_fail_at_start(weir.RefusedError, "full", WEIR_SWITCH=small)
    all_fall_back("full", WEIR_SWITCH=small)
    occupant.barrier()  # Children that inherit it, and then exit, have done it no harm.
    occupant.close()


def check_wrong_settings_never_fall_back():
    one_lacks_it = {"WEIR_TRANSPORT": ["udp", "udp", "verbs"]}
    all_fail_at_start(weir.TransportError, "rank 2", "verbs", **one_lacks_it, **FALLBACK)
    all_fail_at_start(weir.ArgumentError, "WEIR_SWITCH", WEIR_SWITCH="a:b", **FALLBACK)
    all_fail_at_start(weir.ArgumentError, "WEIR_FALLBACK", WEIR_FALLBACK="yes")
    all_fail_at_start(weir.ArgumentError, "WEIR_TIMEOUT", WEIR_TIMEOUT="soon")


def check_no_switch():
    def body(rank):
        dist.init_process_group("weir")
        assert_sums()
        pair = dist.new_group([1, 2])
        if rank != 0:
            dist.all_reduce(total := torch.tensor(rank), group=pair)
            assert total == 3
        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1))
        model.register_comm_hook(weir.torch.HookState(host="abb"[rank]), weir.torch.allreduce_hook)
        model(torch.tensor([float(rank)])).backward()
        assert abs(model.module.weight.grad.item() - 1) < 1e-6 and dist.get_backend() == "weir"
        dist.destroy_process_group()

    assert run_ranks(body, **NO_SWITCH, **FALLBACK) == [""] * SIZE
    partly = [os.environ["WEIR_SWITCH"], "", ""]
    all_fail_at_start(weir.ArgumentError, "WEIR_SWITCH", "not on rank 1", WEIR_SWITCH=partly)


def check_a_rank_that_never_starts():
    def body(rank):
        store = dist.TCPStore("127.0.0.1", int(os.environ["MASTER_PORT"]), 2, rank == 0)
        with raises(weir.TimeoutError, "rank 1", "did not arrive"):
            dist.init_process_group("weir", None, timedelta(seconds=3), SIZE, rank, store)

    run_ranks(body, ranks=[0, 2])


def check_a_store_that_earlier_runs_have_used():
    def body(rank):
        store = dist.TCPStore("127.0.0.1", int(os.environ["MASTER_PORT"]), SIZE, rank == 0)
        for late in range(SIZE):
            time.sleep(0.1 if rank == late else 0)
            dist.init_process_group("weir", store=store, rank=rank, world_size=SIZE)
            assert_sums()
            dist.barrier()
            dist.destroy_process_group()

    run_ranks(body, WEIR_JOB="é" * 64)


def check_pytorchs_timeout():
    def body(rank):
        dist.init_process_group("weir")
        group = dist.new_group(timeout=timedelta(seconds=3))
        if rank != 1:
            with raises(weir.TimeoutError, "rank 1", "3 s"):
                assert_sums(group)
        dist.barrier()

    run_ranks(body)


def check_timeouts_that_are_set_later():
    set_timeout = getattr(dist, "set_timeout", dist.distributed_c10d._set_pg_timeout)

    def barrier(group, seconds):
        options = dist.BarrierOptions()
        options.timeout = timedelta(seconds=seconds)
        group.barrier(options).wait()

    def body(rank):
        dist.init_process_group("weir")
        longer, shorter, for_one_call = (dist.new_group() for _ in range(3))
        set_timeout(timedelta(seconds=0.3), longer)
        time.sleep(rank / 2)
        barrier(longer, 100)
        set_timeout(timedelta(seconds=0.5), shorter)
        if rank == 0:
            with raises(weir.TimeoutError, "timed out after 0.5 s"):
                assert_sums(shorter)
            with raises(weir.TimeoutError, "timed out after 0.4 s"):
                barrier(for_one_call, 0.4)
        dist.barrier()

    run_ranks(body)
    run_ranks(body, **NO_SWITCH)


def check_a_timeout_that_grows():
    def body(rank):
        dist.init_process_group("weir", timeout=timedelta(seconds=4))
        dist.distributed_c10d._set_pg_timeout(timedelta(seconds=100))
        time.sleep(6 * (rank == 1))
        assert_sums()

    run_ranks(body)


def check_messages_outlive_ranks_that_have_no_part_in_them():
    def body(rank):
        dist.init_process_group("weir")
        if rank != 0:
            dist.send(torch.ones(1), 0)
        else:  # The store goes too.
            assert {dist.recv(torch.zeros(1)) for _ in range(2)} == {1, 2}
            os.kill(os.getpid(), signal.SIGKILL)
        with raises(weir.PeerError, "rank 0 died"):
            dist.recv(torch.zeros(1), 0)
        if rank == 1:
            dist.send(torch.ones(1), 2)
            os._exit(0)
        time.sleep(0.3)
        found = torch.zeros(1)
        assert dist.recv(found) == 1 and found == 1
        with raises(weir.PeerError, "died"):
            dist.recv(found)

    run_ranks(body, statuses=[-signal.SIGKILL, 0, 0])


def check_a_killed_rank():
    def body(rank):
        dist.init_process_group("weir")
        assert_sums()
        if rank == 1:
            os.kill(os.getpid(), signal.SIGKILL)
        assert_sums()

    first, _, last = run_ranks(body, statuses=[1, -signal.SIGKILL, 1])
    assert all("weir.PeerError: rank 1" in text for text in (first, last)), first + last


def check_an_exception_with_a_call_in_flight():
    def body(rank):
        dist.init_process_group("weir")
        other = dist.new_group()
        if rank == 1:
            dist.all_reduce(torch.ones(1), async_op=True)
            raise KeyError("a bug")
        with raises(weir.PeerError, "rank 1"):
            dist.barrier(other)
        with raises(weir.PeerError, "rank 1", "a bug"):
            for _ in range(2):
                dist.all_reduce(torch.ones(1))

    run_ranks(body, statuses=[0, 1, 0])


def check_ctrl_c():
    def body(rank):
        dist.init_process_group("weir")
        side = dist.new_group(backend="gloo")
        if rank == 1:
            signal.signal(signal.SIGALRM, signal.default_int_handler)
            signal.setitimer(signal.ITIMER_REAL, 0.5)
            with raises(KeyboardInterrupt):
                dist.barrier()
        elif rank == 0:
            with raises(weir.PeerError, "rank 1", "KeyboardInterrupt"):
                dist.barrier()
        dist.barrier(side)
        dist.destroy_process_group()

    run_ranks(body)


def check_an_exit_with_calls_in_flight():
    def body(rank):
        dist.init_process_group("weir")
        if rank == 1:
            dist.all_reduce(torch.ones(1 << 20), async_op=True).get_future().then(lambda _: None)
        else:
            time.sleep(0.5)
            dist.all_reduce(tensor := torch.ones(1 << 20))
            assert bool((tensor == SIZE).all())

    assert run_ranks(body, leave=sys.exit) == [""] * SIZE
