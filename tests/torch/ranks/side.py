"""The calls that go straight from rank to rank."""

import contextlib
import ctypes
import os
import socket
import threading
import time
import weakref
from datetime import timedelta
from unittest import mock

import torch
import torch.distributed as dist
import weir
from checks import raises
from groups import GLOO, IS_NEW, RANK, SIZE, WEIR, as_if_on_a_gpu, backend_of
from torch.distributed import batch_isend_irecv, monitored_barrier
from weir.torch import _hazards, _nccl, _stock

NEXT, PREVIOUS = (RANK + 1) % SIZE, (RANK - 1) % SIZE
LARGE = 5 << 20  # Elements: more than the sockets hold.
GPU = torch.device("cuda", 5)


def poller_of(group):
    return backend_of(group)._own.side.links._poller


@contextlib.contextmanager
def as_if_with_nccl():
    with mock.patch.object(dist, "is_nccl_available"), mock.patch("torch.cuda.is_available"):
        yield


def check_only_the_ranks_that_talk_connect():
    group = dist.new_group()
    dist.all_reduce(torch.ones(1), group=group)
    dist.all_reduce(torch.tensor(RANK), dist.ReduceOp.BXOR, group)
    assert not poller_of(group)._writers
    if RANK < 2:
        (dist.send, dist.recv)[RANK](found := torch.tensor(RANK), 1 - RANK, group)
        assert found == 0
    assert list(poller_of(group)._writers) == ([1 - RANK] if RANK < 2 else [])
    dist.barrier(group)
    dist.destroy_process_group(group)


def check_a_first_send_or_receive_does_not_block():
    group = dist.new_group()
    for tag, calls in enumerate([(dist.isend, dist.irecv), (dist.irecv, dist.isend)]):
        tensors = {dist.isend: torch.full((LARGE,), RANK), dist.irecv: torch.full((LARGE,), -1)}
        peers = {dist.isend: NEXT, dist.irecv: PREVIOUS}
        first = calls[0](tensors[calls[0]], peers[calls[0]], group, tag)
        assert not first.is_completed()
        dist.barrier(group)
        second = calls[1](tensors[calls[1]], peers[calls[1]], group, tag)
        assert first.wait() and second.get_future().wait()
        assert bool((tensors[dist.irecv] == PREVIOUS).all())
    dist.destroy_process_group(group)


def check_tags_match_in_order():
    sent = [(1, LARGE), (2, 3), (1, 0), (1, 4), (0, LARGE)]
    works = [
        dist.isend(torch.full((length,), index), NEXT, tag=tag)
        for index, (tag, length) in enumerate(sent)
    ]
    for index in (4, 1, 0, 2, 3):
        tag, length = sent[index]
        dist.recv(found := torch.full((length,), -1), PREVIOUS, tag=tag)
        assert bool((found == index).all())
    assert all(work.wait() for work in works)


def check_a_receive_from_any_rank_needs_only_the_sender():
    group = dist.new_group()
    for sender in range(1, SIZE):
        if RANK == 0:
            assert dist.recv(found := torch.zeros(2), group=group) == sender
            assert found.tolist() == [sender, 0]  # As with Gloo, a message may be short.
        elif sender == RANK:
            dist.send(torch.tensor([float(RANK)]), 0, group)
        dist.barrier(group)
    dist.destroy_process_group(group)


def check_a_callback_may_wait_for_another_message():
    def again(_):
        dist.recv(found := torch.tensor(-1), PREVIOUS, tag=1)
        return found

    future = dist.irecv(torch.tensor(0), PREVIOUS).get_future().then(again)
    for tag in range(2):
        dist.send(torch.tensor(RANK), NEXT, tag=tag)
    assert future.wait() == PREVIOUS


def check_uneven_all_to_all_and_sparse_sums():
    sizes = [[(source + 2 * target) % 3 for target in range(SIZE)] for source in range(SIZE)]
    mine, theirs = sizes[RANK], [each[RANK] for each in sizes]
    own, results = torch.arange(2.0 * sum(mine)).view(-1, 2) + 100 * RANK, []
    for group in (None, GLOO):
        dist.all_to_all_single(found := torch.zeros(sum(theirs), 2), own, theirs, mine, group)
        dense = torch.eye(SIZE, 4) * torch.arange(SIZE).lt(RANK).unsqueeze(1)  # Empty on rank 0.
        with torch.device("meta" if group is None else "cpu"):  # Weir's own must not follow it.
            dist.all_reduce(sparse := dense.to_sparse(1), group=group)
        results.append((found, sparse.to_dense()))
    torch.testing.assert_close(*results, rtol=0, atol=0)


def check_a_barrier_ends_after_earlier_collectives():
    found = torch.zeros(SIZE, LARGE // SIZE)
    dist.all_to_all_single(found, torch.ones_like(found), async_op=True)
    dist.barrier()
    assert bool((found == 1).all())


def check_a_monitored_barrier_waits_for_rank_0_and_tells_all_who_is_absent():
    time.sleep(RANK == 0)
    monitored_barrier(timeout=timedelta(seconds=60 if RANK == 0 else 0.1))
    group = dist.new_group()
    if RANK != 1:
        with raises(weir.Error, "Rank 1 failed to pass"):
            monitored_barrier(group, timedelta(seconds=0.5))
    dist.barrier()
    dist.destroy_process_group(group)


class LikeNccl:
    """Gloo, which like NCCL connects all of its ranks at once and reads a batch only at its end."""

    def __init__(self, store, rank, size, timeout, _gpu, _options):
        self.gloo, self.batch = dist.ProcessGroupGloo(store, rank, size, timeout), []

    def send(self, tensors, *arguments):
        self.batch.append((self.gloo.send, weakref.ref(tensors[0]), arguments))

    def recv(self, tensors, *arguments):
        self.batch.append((self.gloo.recv, weakref.ref(tensors[0]), arguments))

    def _end_coalescing(self):
        """What it receives appears only in a wait."""
        batch, self.batch = self.batch, []
        copies = [(tensor(), tensor().clone()) for _, tensor, _ in batch]
        works = [
            call([copy], *rest) for (call, _, rest), (_, copy) in zip(batch, copies, strict=True)
        ]
        assert all(work.wait() for work in works)

        def wait(_):
            while copies:
                torch.Tensor.copy_(*copies.pop())

        return mock.Mock(wait=wait, is_completed=lambda: not copies)

    _start_coalescing = _set_default_timeout = shutdown = lambda *_: None


@contextlib.contextmanager
def backend_with_nccl():
    group = dist.new_group()
    with as_if_with_nccl(), mock.patch.object(_stock, "create_nccl", LikeNccl):
        yield backend_of(group)
    dist.barrier()
    dist.destroy_process_group(group)


def check_transfers_on_a_host_with_nccl():
    """The last rank has no part in them."""
    table, found = torch.arange(6.0).view(3, 2) + RANK, torch.zeros(3, 2)
    with backend_with_nccl() as backend:
        if RANK < 2:
            ops = [dist.P2POp(dist.isend, table, 1 - RANK), dist.P2POp(dist.irecv, found, 1 - RANK)]
            assert [work.wait() for work in batch_isend_irecv(ops)] == [True, True]
            single = torch.tensor(1j + RANK).conj()
            assert backend._transfer_on_nccl(("send", "recv")[RANK], single, 1 - RANK, 0).wait()
            assert single == -1j
            backend.start_coalescing()
            for column in range(2):
                backend._transfer_on_nccl("send", table[:, column], 1 - RANK, column)
                backend._transfer_on_nccl("recv", found.zero_()[:, column], 1 - RANK, column)
            batch = backend.end_coalescing()
            assert not batch.is_completed() and not found.any()  # No stream has had to wait.
            assert len(batch.get_future().wait()) == 2
            assert torch.equal(found, table + 1 - 2 * RANK)


def check_a_sum_follows_a_call_on_nccl_that_writes_its_input():
    with backend_with_nccl() as backend, as_if_on_a_gpu(1024):
        tensor = torch.full([3], float(RANK == 0))
        if RANK < 2:
            backend._transfer_on_nccl(("send", "recv")[RANK], tensor, 1 - RANK, 0)
        backend.allreduce(tensor).wait()
        assert tensor.tolist() == [2, 2, 2]


def check_a_batch_on_a_group_with_no_backend_is_left_to_pytorch():
    class Own(dist.ProcessGroup):
        def send(self, *_):
            return "sent"

    if not IS_NEW:  # Later releases ask for the backend themselves.
        send = dist.P2POp(dist.isend, torch.ones(1), NEXT)
        send.group = Own(RANK, SIZE)
        assert batch_isend_irecv([send]) == ["sent"]


def check_nccl_itself_takes_the_tensors_gpu_and_waits_for_a_call():
    """With no GPU, NCCL's backend raises an error if it connects or guesses a GPU."""
    if not IS_NEW:
        return
    options = dist.ProcessGroupNCCL.Options(is_high_priority_stream=True)
    options.lazy_init = True
    with as_if_with_nccl():
        side = _nccl.NcclSide(dist.HashStore(), 0, 2, options)
        nccl = side._backend((0, 1), GPU, 60)
        fallback = _stock.create_stock_group(
            dist.HashStore(), 0, 1, timedelta(minutes=1), "127.0.0.1", GPU, options
        )
    for each in (nccl, fallback):  # Its destructor needs a GPU too.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(each))
    assert side._backend((0, 1), GPU, 7).options._timeout == timedelta(seconds=7)
    assert fallback._get_backend(GPU).options.is_high_priority_stream
    assert nccl.bound_device_id == fallback._get_backend(GPU).bound_device_id == GPU
    dist.barrier(fallback)


def check_a_barrier_on_a_gpu_follows_its_stream_and_is_refused_in_a_graph():
    options, has_passed = dist.BarrierOptions(), threading.Event()
    options.device = GPU
    assert backend_of(WEIR).barrier(options).wait()  # A job that has not used CUDA needs no GPU.
    names = ("is_initialized", "is_current_stream_capturing", "current_stream")
    with mock.patch.multiple(torch.cuda, **dict.fromkeys(names, mock.DEFAULT)) as cuda:
        with raises(weir.ArgumentError, "CUDA graph"):
            backend_of(WEIR).barrier(options)
        cuda["is_current_stream_capturing"].return_value = False
        cuda["current_stream"]().record_event().synchronize = has_passed.wait
        works = [backend_of(WEIR).barrier(options)]
        works.append(dist.barrier(async_op=True, device_ids=[GPU.index]))
        cuda["current_stream"].assert_has_calls([mock.call(GPU), mock.call().record_event()] * 2)
    with raises(weir.TimeoutError):
        works[0].wait(timedelta(seconds=0.1))
    has_passed.set()
    assert all(work.wait() for work in works)


def check_a_fallback_takes_the_ranks_own_gpu_before_the_script_has_chosen_one():
    with mock.patch.dict(os.environ), mock.patch("torch.cuda.device_count", lambda: 2):
        os.environ.pop("LOCAL_RANK", None)
        assert _stock._usual_gpu(0).index == RANK % 2


def check_the_edges_of_images_overlap_only_where_they_share_memory():
    images = torch.zeros(2, 3, 5, 6)
    columns = [images[..., :1], images[..., 1:2], images[..., -2:-1], images[..., :2]]
    rows = [images[..., :1, :], images[..., 1:2, :], images[..., -2:-1, :], images[..., :2, :]]
    for edges in (columns, rows):
        first, *others = map(_hazards._Span.of, edges)
        assert [first.overlaps(other) for other in others] == [False, False, True]


def check_a_root_may_send_what_it_is_still_broadcasting():
    with backend_with_nccl() as backend, as_if_on_a_gpu(1024):
        tensor, sent = torch.full([3], float(RANK == 0)), torch.zeros(3)
        if RANK == 1:
            assert backend._transfer_on_nccl("recv", sent, 0, 0).wait()
        work = backend.broadcast(tensor, 0)
        if RANK == 0:
            assert backend._transfer_on_nccl("send", tensor, 1, 0).wait()
        assert work.wait() and tensor.tolist() == [1, 1, 1]
        assert sent.tolist() == [RANK == 1] * 3


def check_an_unrelated_call_leaves_a_strided_receive_to_its_owner():
    call, table = _nccl.NcclCall(), torch.zeros(3, 2)
    call.take(table[:, 0], is_output=True).fill_(1)
    call.started(mock.Mock(is_completed=lambda: True))
    assert not call.is_over() and not table.any()
    assert call.is_completed() and call.is_over() and table[:, 0].all()


def check_wrong_calls():
    group = dist.new_group()
    with raises(weir.ArgumentError, "another rank", str(SIZE)):
        group.send([torch.ones(1)], SIZE, 0)
    with raises(weir.ArgumentError, "nonnegative"):
        dist.isend(torch.ones(1), NEXT, group, -1)
    with raises(weir.ArgumentError, "cannot split", f"[{SIZE + 1}]"):
        dist.all_to_all_single(torch.ones(SIZE + 1), torch.ones(SIZE + 1), group=group)
    with raises(weir.ArgumentError, "BAND", "float32"):
        dist.all_reduce(torch.ones(1), dist.ReduceOp.BAND, group)
    dist.send(torch.ones(3), NEXT, group)
    with raises(weir.MismatchError, f"rank {PREVIOUS} sent 12 bytes", "expects 8"):
        dist.recv(torch.ones(2), PREVIOUS, group)
    with raises(weir.MismatchError, "sparse tensor of", "[1]"):
        dist.all_reduce(torch.ones(1 + RANK).to_sparse(), group=group)
    dist.destroy_process_group(group)


def check_a_receive_times_out_from_its_wait_and_an_abort_ends_it():
    group = dist.new_group()
    dist.distributed_c10d._set_pg_timeout(timedelta(seconds=0.2), group)
    unwatched = dist.irecv(torch.zeros(1), NEXT, group, 1)
    with raises(weir.TimeoutError, f"a receive from rank {NEXT} timed out after 0.2 s"):
        dist.recv(torch.zeros(1), NEXT, group)
    assert not unwatched.is_completed()
    dist.barrier()
    if RANK == 0:
        group.abort()
    with raises(weir.AbortedError if RANK == 0 else weir.PeerError, "aborted"):
        unwatched.wait(timedelta(minutes=1)) if RANK == 0 else receive_patiently(group)
    dist.barrier()
    dist.destroy_process_group(group)


def receive_patiently(group):
    dist.distributed_c10d._set_pg_timeout(timedelta(minutes=1), group)
    dist.recv(torch.zeros(1), 0, group, 2)


def check_strangers_cannot_send():
    group = dist.new_group()
    address = poller_of(group)._listener.getsockname()
    strangers = [socket.create_connection(address) for _ in range(100)]
    forged = bytes(16) + PREVIOUS.to_bytes(4, "little") + bytes(8) + (1).to_bytes(8, "little")
    strangers[-1].sendall(forged + b"\xff")
    dist.barrier(group)
    dist.send(torch.tensor(RANK, dtype=torch.uint8), NEXT, group)
    dist.recv(found := torch.zeros((), dtype=torch.uint8), PREVIOUS, group)
    assert found == PREVIOUS and len(poller_of(group)._readers) < 75
    for stranger in strangers:
        stranger.close()
    dist.destroy_process_group(group)


def check_a_wrong_interface_stops_only_the_calls_that_need_it():
    with mock.patch.dict(os.environ, {"GLOO_SOCKET_IFNAME": "none0"} if RANK == 0 else {}):
        group = dist.new_group()
    dist.all_reduce(total := torch.ones(1), group=group)
    assert total == SIZE
    with raises(weir.ArgumentError, "rank 0", "GLOO_SOCKET_IFNAME", "none0"):
        dist.recv(total, 0 if RANK else 1, group)
    dist.destroy_process_group(group)
