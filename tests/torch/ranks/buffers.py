"""weir.Communicator, which needs no PyTorch."""

import array
import asyncio
import gc
import itertools
import os
import signal
import sys
import threading
from unittest import mock

import numpy as np
import weir
from checks import await_threads, count_threads, raises

COMM = weir.Communicator.from_env()
RANK, SIZE = COMM.rank, COMM.size
REFERENCES = {"sum": np.add, "prod": np.multiply, "min": np.minimum, "max": np.maximum}
DTYPES = ["f4", "f8", "f2", "i1", "u1", "i4", "i8", "q"]


def values(dtype, length, rank=RANK):
    bound = 5 if np.dtype(dtype).kind == "f" else 100
    return np.random.default_rng(rank).integers(-bound, bound, length).astype(dtype)


def everyones(dtype, length):
    return np.stack([values(dtype, length, rank) for rank in range(SIZE)])


def another(name, **options):
    return weir.Communicator(RANK, SIZE, name, **options)


def check_every_type_and_operation():
    for dtype, op, length in itertools.product(DTYPES, REFERENCES, (0, 1, 5000)):
        expected = REFERENCES[op].reduce(everyones(dtype, SIZE * length), dtype=dtype)
        own = values(dtype, SIZE * length)
        assert np.array_equal(COMM.allreduce(own, np.empty_like(own), op=op), expected)
        part = COMM.reduce_scatter(own, np.empty(length, dtype), op=op)
        assert np.array_equal(part, expected.reshape(SIZE, length)[RANK])
        assert COMM.reduce(own, op=op, root=1) is own
        assert np.array_equal(own, expected if RANK == 1 else values(dtype, SIZE * length))


def check_registration():
    data = bytearray(8000)
    COMM.register(data)
    with raises(BufferError):
        data.clear()
    with raises(weir.ArgumentError, "overlaps"):
        COMM.register(memoryview(data)[8:])
    with raises(weir.ArgumentError, "contiguous"):
        COMM.register(np.ones(8)[::2])
    part = np.frombuffer(data, np.int32)[100:]
    part[:] = 1
    future = COMM.iallreduce(part)
    COMM.deregister(data)
    assert future.done()
    assert (part == SIZE).all()
    with raises(weir.ArgumentError, "no registered buffer"):
        COMM.deregister(data)


def check_averages_bf16_and_complex():
    assert COMM.allreduce(np.array(2.0 * RANK), op="avg") == SIZE - 1
    assert COMM.allreduce(np.array([1 + 2j])) == SIZE * (1 + 2j)
    one = np.array([0x3F80], np.uint16)
    assert (COMM.allreduce(one, dtype="bf16").astype(np.uint32) << 16).view(np.float32) == SIZE


def check_a_job_and_a_call_choose_the_format():
    """Beside 127, int8 rounds 0.3 to 0, and bf16 keeps 8 of its bits."""
    as_bf16 = 154 / 512

    def sum_of_small(call, length=16384, **options):
        send = np.tile(np.float32([127, 0.3]) * (RANK == 0), length // 2)
        recv = np.zeros(length // SIZE if "scatter" in call.__name__ else length, "f4")
        call(send, recv, **options)
        return recv[1]

    with another("bf16", compress="bf16") as comm, comm.regroup(range(SIZE)) as regrouped:
        assert (COMM.compress, comm.compress, regrouped.compress) == ("off", "bf16", "bf16")
        assert sum_of_small(comm.allreduce) == as_bf16
        assert sum_of_small(comm.allreduce, 16382) == np.float32(0.3)
        assert sum_of_small(comm.allreduce, compress="off") == np.float32(0.3)
        assert sum_of_small(comm.allreduce, compress="int8") == 0
    for call, options in (
        (COMM.allreduce, {}),
        (COMM.allreduce_quorum, {"quorum": weir.Quorum("all")}),
        (COMM.reduce_scatter, {}),
    ):
        assert sum_of_small(call, 2 * SIZE, compress="bf16", **options) == as_bf16
    assert sum_of_small(COMM.reduce, 2, compress="bf16") == (as_bf16 if RANK == 0 else 0)


def check_rounding_with_feedback():
    buffer, residual = np.float32([[127, 9], [0.25, 9]]), np.float32([0, 0.5])
    weir.round_with_feedback(buffer[:, 0], residual, "int8")
    assert buffer.tolist() == [[127, 9], [1, 9]]
    assert residual.tolist() == [0, -0.25]


def check_any_buffer_can_be_moved():
    assert COMM.broadcast(b"weir" if RANK == 1 else bytearray(4), root=1) == b"weir"
    assert COMM.allgather(bytes([RANK]), bytearray(SIZE)) == bytes(range(SIZE))
    assert COMM.allreduce(array.array("d", [1, 2])).tolist() == [SIZE, 2 * SIZE]
    record = np.dtype([("Origin", "i2"), ("name", "S3")])
    table = COMM.allgather(np.array((RANK, b"abc"), record), np.empty(SIZE, record))
    assert table.tolist() == [(rank, b"abc") for rank in range(SIZE)]


def check_strided_and_unaligned_arrays():
    def in_column(collective, length, *before, **options):
        table = np.full((length, 3), 7.0)
        table[:, 1] = RANK
        collective(*before, table[:, 1], **options)
        assert (table[:, ::2] == 7).all()
        return table[:, 1]

    total = sum(range(SIZE))
    assert (in_column(COMM.allreduce, 9) == total).all()
    assert (in_column(COMM.broadcast, 9, root=1) == 1).all()
    assert (in_column(COMM.reduce, 9) == (total if RANK == 0 else RANK)).all()
    assert in_column(COMM.allgather, SIZE, np.array(float(RANK))).tolist() == list(range(SIZE))
    assert (in_column(COMM.reduce_scatter, 2, np.ones(4 * SIZE)[::-2]) == SIZE).all()

    matrix = np.arange(6.0).reshape(2, 3)
    assert (COMM.allreduce(matrix.copy(order="F" if RANK else "C")) == SIZE * matrix).all()
    unaligned = np.frombuffer(bytearray(17), np.float64, offset=1)
    assert (COMM.allreduce(np.ones(2), unaligned) == SIZE).all()


def check_calls_in_flight_keep_their_buffers():
    futures = [COMM.iallreduce(np.full(50_000, float(n)), np.empty(50_000)) for n in range(20)]
    gc.collect()
    assert not futures[-1].cancel()
    assert all((future.result() == SIZE * n).all() for n, future in enumerate(futures))

    async def with_asyncio():
        return await asyncio.wrap_future(COMM.iallreduce(np.ones(1)))

    assert asyncio.run(with_asyncio()) == SIZE


def check_other_threads_run_during_a_blocking_call():
    # Rank 0's call can only end if its other thread runs first.
    with another("threads") as signal_path:
        if RANK == 0:
            threading.Timer(0.1, signal_path.barrier).start()
        else:
            signal_path.barrier()
        COMM.barrier()


def check_bad_arguments_change_nothing():
    ones = np.ones(SIZE)
    for words, call in {
        "not an array": lambda: COMM.allreduce([1.0]),
        "read-only": lambda: COMM.allreduce(b"abcd"),
        "Python objects": lambda: COMM.broadcast(np.array([None])),
        "format 'h'": lambda: COMM.allreduce(ones.astype("i2")),
        "byte order": lambda: COMM.allreduce(ones.astype(ones.dtype.newbyteorder())),
        "the max of": lambda: COMM.allreduce(ones.astype(complex), op="max"),
        "op must be": lambda: COMM.allreduce(ones, op="mean"),
        "dtype must be": lambda: COMM.allreduce(ones, dtype="f128"),
        "recv of 'f'": lambda: COMM.allreduce(ones, ones.astype("f4")),
        f"ratio 1:{SIZE}": lambda: COMM.allgather(ones, ones.copy()),
        "whole number": lambda: COMM.allreduce(bytearray(3), dtype="f16"),
        "root": lambda: COMM.broadcast(ones, root=SIZE),
        "out of range": lambda: COMM.broadcast(ones, root=1 << 32),
        "overlap": lambda: COMM.allreduce(ones[1:], ones[:-1]),
        "compress must be": lambda: COMM.allreduce(ones, compress="fp8"),
        "not the sum of f64": lambda: COMM.allreduce(ones, compress="int8"),
        "off, bf16 or int8": lambda: another("job", compress="fp8"),
        "not 'colour'": lambda: COMM.regroup(range(SIZE), colour="red"),
        "a float32 for each": lambda: weir.round_with_feedback(ones.astype("f4"), ones, "int8"),
        "timeout": lambda: another("job", timeout=0),
        "NUL": lambda: another("a\0b"),
    }.items():
        with raises(weir.ArgumentError, words):
            call()
    assert (COMM.allreduce(ones) == SIZE).all()


def check_each_failure_has_its_exception():
    with another("mismatch") as comm, raises(weir.MismatchError, "f32", "f64"):
        COMM.barrier()  # A rank that is still joining would get the mismatch there.
        comm.allreduce(np.ones(1, "f4" if RANK else "f8"))
    with another("abort") as comm:
        COMM.barrier()
        if RANK == 1:
            comm.abort("enough")
        with raises(weir.AbortedError if RANK == 1 else weir.PeerError, "enough"):
            comm.barrier()
    with raises(weir.ArgumentError, "closed"):
        comm.barrier()
    with raises(weir.TimeoutError, "rank 1"):
        weir.Communicator(0, 2, f"alone{RANK}", timeout=1)
    with raises(weir.TransportError, "verbs"):
        another("job", transport="verbs")


def check_an_error_that_a_prompt_has_survived_aborts_nothing():
    comm = another("prompt")
    if RANK != 0:
        COMM.barrier()
    future = comm.iallreduce(np.ones(1))
    with mock.patch.object(sys, "last_value", KeyError("a typo"), create=True):
        if RANK == 0:
            threading.Timer(0.1, COMM.barrier).start()
        comm.close()
    assert future.result() == SIZE
    COMM.barrier()


def check_ctrl_c_interrupts_calls_and_joins():
    def interrupt_soon():
        threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()

    signal.signal(signal.SIGINT, signal.default_int_handler)
    with another("interrupted") as comm:
        COMM.barrier()
        if RANK == 0:
            with raises(KeyboardInterrupt):
                interrupt_soon()
                comm.allreduce(np.ones(1))
        COMM.barrier()
        with raises(weir.Error, "KeyboardInterrupt"):
            comm.barrier()
    with raises(KeyboardInterrupt):
        interrupt_soon()
        weir.Communicator(0, 2, f"waiting{RANK}")


def check_forgotten_communicators_leave_nothing_behind():
    threads, files = count_threads(), len(os.listdir("/proc/self/fd"))
    for cycle in range(20):
        assert another(f"cycle{cycle}").allreduce(np.ones(1)) == SIZE
    assert len(os.listdir("/proc/self/fd")) <= files
    await_threads(threads)


def check_idle_communicators_have_no_threads_and_busy_ones_do_not_wait_for_each_other():
    threads = count_threads()
    many = [another(f"idle{index}") for index in range(50)]
    await_threads(threads)
    if RANK == 0:
        futures = [comm.iallreduce(np.ones(1)) for comm in many]
        assert futures[-1].result() == SIZE and not futures[0].done()
        COMM.barrier()
        assert all(future.result() == SIZE for future in futures)
    else:
        assert many[-1].allreduce(np.ones(1)) == SIZE
        COMM.barrier()
        assert all(comm.allreduce(np.ones(1)) == SIZE for comm in many[:-1])
    await_threads(threads)


def check_calls_go_on_when_no_thread_can_start():
    failing = mock.patch.object(threading.Thread, "start", side_effect=RuntimeError("can't start"))
    with another("no threads") as comm, failing:
        assert comm.allreduce(np.ones(1)) == COMM.allreduce(np.ones(1)) == SIZE
        with raises(weir.ResourceError, "cannot start a thread"):
            another("never")
