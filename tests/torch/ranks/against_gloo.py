"""Every collective, type and operation gives what Gloo gives."""

import contextlib
import itertools
import warnings

import torch
import torch.distributed as dist
from device import DEVICE
from groups import GLOO, RANK, SIZE, WEIR, as_if_on_a_gpu, without_side

warnings.simplefilter("ignore", FutureWarning)  # The names that both releases have are old.

OP = dist.ReduceOp
FLOATS = [torch.float32, torch.float64, torch.float16, torch.bfloat16]
INTEGERS = [torch.int8, torch.uint8, torch.int16, torch.int32, torch.int64]
DTYPES = [*FLOATS, *INTEGERS, torch.bool, torch.complex64, torch.complex128]
ARITHMETIC = [OP.SUM, OP.PRODUCT, OP.MIN, OP.MAX]
BITWISE = [OP.BAND, OP.BOR, OP.BXOR]
ROOT = SIZE - 1
LENGTH = 301


def values(dtype, length=LENGTH, rank=RANK):
    """Small enough for exact floats in any order; 8-bit integers wrap."""
    generator = torch.Generator().manual_seed(rank)
    if dtype.is_complex:
        return torch.view_as_complex(values(dtype.to_real(), 2 * length, rank).view(-1, 2))
    low, high = (0, 2) if dtype == torch.bool else (-5, 6) if dtype in FLOATS else (-100, 100)
    drawn = torch.randint(low, high, (length,), generator=generator, device="cpu")
    return drawn.to(torch.get_default_device(), dtype)


class Layout:
    """Hands out tensors: plain ones, or columns whose neighbours it watches."""

    def __init__(self, is_strided):
        self.is_strided = is_strided
        self.neighbours = []

    def __call__(self, tensor):
        if not self.is_strided:
            return tensor
        table = torch.stack([torch.ones_like(tensor), tensor, torch.ones_like(tensor)], dim=1)
        self.neighbours.append(table[:, ::2])
        return table[:, 1]

    def room(self, dtype, length=LENGTH):
        return self(torch.zeros(length, dtype=dtype))

    def verify(self):
        assert all(torch.equal(each, torch.ones_like(each)) for each in self.neighbours)


def all_reduce(group, place, dtype, op):
    dist.all_reduce(tensor := place(values(dtype)), op, group)
    return [tensor]


def reduce(group, place, dtype, op):
    dist.reduce(tensor := place(values(dtype)), ROOT, op, group)
    return [tensor] if RANK == ROOT else []


def own_part(dtype, op):
    """In PyTorch 2.8, Gloo's reduce_scatter ignores the operation, so it is no reference."""
    dist.all_reduce(whole := values(dtype, SIZE * LENGTH), op, GLOO)
    return whole.chunk(SIZE)[RANK]


def reduce_scatter_tensor(group, place, dtype, op):
    whole = place(values(dtype, SIZE * LENGTH))
    if group is GLOO and op != OP.SUM:
        return [own_part(dtype, op), whole]
    dist.reduce_scatter_tensor(own := place.room(dtype), whole, op, group)
    return [own, whole]


def reduce_scatter(group, place, dtype, op):
    if group is GLOO and op != OP.SUM:
        return [own_part(dtype, op)]
    parts = [place(part.clone()) for part in values(dtype, SIZE * LENGTH).chunk(SIZE)]
    dist.reduce_scatter(own := place.room(dtype), parts, op, group)
    return [own]


def all_reduce_coalesced(group, place, dtype, op):
    tensors = [place(values(dtype, length)) for length in (1, LENGTH, 7)]
    dist.all_reduce_coalesced(tensors, op, group)
    return tensors


def broadcast(group, place, dtype):
    dist.broadcast(tensor := place(values(dtype)), ROOT, group)
    return [tensor]


def all_gather(group, place, dtype):
    parts = [place.room(dtype) for _ in range(SIZE)]
    dist.all_gather(parts, place(values(dtype)), group)
    return parts


def all_gather_into_tensor(group, place, dtype):
    whole = place.room(dtype, SIZE * LENGTH)
    dist.all_gather_into_tensor(whole, place(values(dtype)), group)
    return [whole]


def all_gather_coalesced(group, place, dtype):
    outputs = [[place.room(dtype, length) for length in (3, 5)] for _ in range(SIZE)]
    dist.all_gather_coalesced(outputs, [place(values(dtype, length)) for length in (3, 5)], group)
    return list(itertools.chain(*outputs))


def gather(group, place, dtype):
    parts = [place.room(dtype) for _ in range(SIZE)] if RANK == ROOT else None
    dist.gather(place(values(dtype)), parts, ROOT, group)
    return parts or []


def scatter(group, place, dtype):
    parts = [place(values(dtype, rank=rank)) for rank in range(SIZE)] if RANK == ROOT else None
    dist.scatter(own := place.room(dtype), parts, ROOT, group)
    return [own]


def all_to_all_single(group, place, dtype):
    output = place.room(dtype, SIZE * LENGTH)
    dist.all_to_all_single(output, place(values(dtype, SIZE * LENGTH)), group=group)
    return [output]


def send_and_recv(group, place, dtype):
    sending = dist.isend(place(values(dtype)), (RANK + 1) % SIZE, group)
    tensor = place.room(dtype)
    assert dist.recv(tensor, group=group) == (RANK - 1) % SIZE
    sending.wait()
    return [tensor]


def batch_isend_irecv(group, place, dtype):
    ops = [
        dist.P2POp(dist.isend, place(values(dtype)), (RANK + 1) % SIZE, group),
        dist.P2POp(dist.irecv, tensor := place.room(dtype), (RANK - 1) % SIZE, group),
    ]
    for work in dist.batch_isend_irecv(ops):
        work.wait()
    return [tensor]


REDUCING = [all_reduce, reduce, reduce_scatter_tensor, reduce_scatter, all_reduce_coalesced]
MOVING = [broadcast, all_gather, all_gather_into_tensor, all_gather_coalesced]
ASIDE = [gather, scatter, all_to_all_single, send_and_recv, batch_isend_irecv]


def compare(collective, *arguments, is_native=True):
    """Says whether Gloo has the case. Its plain result is the reference for every path of Weir."""
    try:
        with torch.device("cpu"):
            expected = [each.to(DEVICE) for each in collective(GLOO, Layout(False), *arguments)]
    except (RuntimeError, TypeError, ValueError):
        return False
    for is_staged, is_strided in ((False, False), (False, True), (True, True))[
        : 3 if is_native else 2
    ]:
        layout = Layout(is_strided)
        with contextlib.ExitStack() as stack:
            if is_native:
                stack.enter_context(without_side())
            if is_staged:
                stack.enter_context(as_if_on_a_gpu(1024))
            found = collective(WEIR, layout, *arguments)
        case = f"{collective.__name__}{arguments}, staged: {is_staged}, strided: {is_strided}"
        assert len(found) == len(expected) and all(map(torch.equal, found, expected)), case
        layout.verify()
    return True


def check_reductions():
    for collective, dtype, op in itertools.product(REDUCING, DTYPES, ARITHMETIC):
        is_common = dtype in (*FLOATS, torch.int8, torch.uint8, torch.int32, torch.int64)
        if not (dtype.is_complex and op != OP.SUM):
            assert compare(collective, dtype, op) or not is_common, (collective, dtype, op)


def check_bitwise_reductions():
    for collective, dtype, op in itertools.product(REDUCING, [*INTEGERS, torch.bool], BITWISE):
        assert compare(collective, dtype, op) or dtype != torch.int32


def check_moves():
    for collective, dtype in itertools.product(MOVING + ASIDE, DTYPES):
        if collective is send_and_recv and DEVICE.type == "cuda":
            continue  # NCCL cannot receive from any rank.
        assert compare(collective, dtype, is_native=collective in MOVING) or dtype != torch.float32


def check_what_gloo_may_lack():
    def of_all(dtype):
        return torch.stack([values(dtype, rank=rank) for rank in range(SIZE)])

    plain = Layout(False)
    with without_side():
        for dtype in FLOATS:
            mean = of_all(dtype).double().mean(0).to(dtype)
            torch.testing.assert_close(all_reduce(WEIR, plain, dtype, OP.AVG), [mean])
        (found,) = all_reduce(WEIR, plain, torch.int16, OP.PRODUCT)
        assert torch.equal(found, of_all(torch.int16).prod(0).to(torch.int16))
        for dtype in (torch.uint16, torch.uint32, torch.float8_e4m3fn):
            dist.all_reduce(found := torch.tensor([RANK, 1]).to(dtype))
            assert found.dtype == dtype and found.tolist() == [sum(range(SIZE)), SIZE]
        (found,) = all_reduce(WEIR, plain, torch.bool, OP.SUM)
        assert torch.equal(found, of_all(torch.bool).any(0))
        (found,) = all_reduce(WEIR, plain, torch.float32, dist._make_nccl_premul_sum(0.5))
        assert torch.equal(found, of_all(torch.float32).sum(0) / 2)
        found = torch.stack(all_gather(WEIR, plain, torch.float8_e4m3fn))
        assert torch.equal(found.view(torch.uint8), of_all(torch.float8_e4m3fn).view(torch.uint8))


def check_sparse_tensors():
    tensor = torch.eye(SIZE)[RANK].to_sparse()
    dist.all_reduce(tensor)
    assert torch.equal(tensor.to_dense(), torch.ones(SIZE))
