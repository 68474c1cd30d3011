"""Runs PyTorch's generic tests of a backend, which ship in its wheel, and prints their outcomes.

Usage: generic.py BACKEND RANKS [PATTERN]

Weir takes Gloo's place in them, so it also gets the tests that are marked for Gloo or MPI only.
Those for GPUs run on CPU tensors; some make no sense there, and fail on Gloo too. Each test's ranks
are forked from here, which saves importing PyTorch.
"""

import ast
import contextlib
import faulthandler
import importlib.util
import multiprocessing
import multiprocessing.connection
import os
import re
import sys
import tempfile
import traceback
import types
import unittest
from datetime import timedelta
from pathlib import Path

BACKEND, SIZE = sys.argv[1], int(sys.argv[2])
os.environ.update(BACKEND=BACKEND, WORLD_SIZE=str(SIZE), INIT_METHOD="file://")

import torch  # noqa: E402
import torch._dynamo  # noqa: E402
import torch.distributed as dist  # noqa: E402
import weir.torch  # noqa: E402, F401
from torch.testing._internal import common_distributed, common_utils  # noqa: E402

MODULE = "torch.testing._internal.distributed.distributed_test"
DEADLINE = 600
SKIPPED = 77


def on_cpu(value):
    is_device = isinstance(value, int | str | torch.device)
    return torch.device("cpu") if is_device else value


class OnCpu(ast.NodeTransformer):
    def visit_Call(self, call):
        self.generic_visit(call)
        method = getattr(call.func, "attr", None)
        if method == "cuda":
            return call.func.value
        if ast.unparse(call.func) in ("torch.cuda.set_device", "torch.cuda.synchronize"):
            return ast.Constant(None)
        if method == "to" and call.args:
            call.args[0] = ast.Call(ast.Name("on_cpu", ast.Load()), [call.args[0]], [])
        for keyword in call.keywords:
            if keyword.arg == "device":
                keyword.value = ast.Constant("cpu")
            elif keyword.arg in ("device_ids", "output_device", "profile_cuda"):
                keyword.value = ast.Constant(None)
        return call


def load():
    for backends in common_distributed.DistTestCases.backend_feature.values():
        if "gloo" in backends:
            backends.add(BACKEND)
    common_utils.IS_LINUX = False  # PyTorch has turned some tests off there.
    common_distributed.skip_if_no_gpu = common_distributed.skip_if_small_worldsize = lambda f: f
    common_distributed.skip_if_lt_x_gpu = lambda *_, **__: lambda f: f
    common_distributed.init_multigpu_helper = lambda size, _: {rank: [rank] for rank in range(size)}

    path = importlib.util.find_spec(MODULE).origin
    # DDP's log has Gloo's own variables only for Gloo.
    gloo = r'(?<!"backend_name"\) == )"gloo"|\bdist\.Backend\.GLOO\b'
    text = re.sub(gloo, f'"{BACKEND}"', Path(path).read_text())
    tree = ast.parse(re.sub(r'BACKEND != "mpi"(?=, "Only MPI)', "False", text))
    module = sys.modules[MODULE] = types.ModuleType(MODULE)
    module.on_cpu = on_cpu
    exec(compile(ast.fix_missing_locations(OnCpu().visit(tree)), path, "exec"), vars(module))
    return module


def run_rank(name, rank, folder):
    os.dup2(log := os.open(f"{folder}/{rank}.log", os.O_WRONLY | os.O_CREAT), 1)
    os.dup2(log, 2)
    faulthandler.dump_traceback_later(DEADLINE, exit=True)
    case = Cases(name)
    case.rank, case.file_name = rank, f"{folder}/store"
    timeout = timedelta(seconds=tests.CUSTOM_PG_TIMEOUT.get(name, tests.default_pg_timeout))
    try:
        dist.init_process_group(BACKEND, case.init_method, timeout, SIZE, rank)
        case._barrier(timeout=DEADLINE)
        common_utils.set_rng_seed()
        getattr(case, name)()
        case._barrier(timeout=DEADLINE)
        dist.destroy_process_group()
    except (unittest.SkipTest, SystemExit):
        os._exit(SKIPPED)
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


def run_test(name):
    with tempfile.TemporaryDirectory() as folder:
        os.environ["TEMP_DIR"] = folder
        for each in ("barrier", "test_dir"):
            os.mkdir(f"{folder}/{each}")
        tests.INIT_METHOD = f"file://{folder}/second_store"
        fork = multiprocessing.get_context("fork")
        ranks = [fork.Process(target=run_rank, args=(name, rank, folder)) for rank in range(SIZE)]
        for rank in ranks:
            rank.start()
        status, running = 0, {rank.sentinel: rank for rank in ranks}
        while running and status == 0:
            ended = running.pop(multiprocessing.connection.wait(list(running))[0])
            ended.join()
            status = ended.exitcode
        for rank in ranks:
            rank.kill()
            rank.join()
        if status not in (0, SKIPPED):
            with contextlib.suppress(OSError):
                log = Path(folder, f"{ranks.index(ended)}.log").read_text()
                print(f"--- {name}, status {status}\n{log[-3000:]}", file=sys.stderr, flush=True)
        return {0: "passed", SKIPPED: "skipped"}.get(status, "failed")


tests = load()


class Cases(tests.TestDistBackend, tests.DistributedTest._DistTestBase):
    def __init__(self, name):
        unittest.TestCase.__init__(self, name)
        common_utils.TestCase.__init__(self, name)


for name in unittest.defaultTestLoader.getTestCaseNames(Cases):
    if re.search(sys.argv[3] if len(sys.argv) > 3 else "", name):
        test = getattr(Cases, name)
        is_skipped = getattr(test, "__unittest_skip__", False) or hasattr(test, "_skipped_reason")
        print(name, "skipped" if is_skipped else run_test(name), flush=True)
