"""Each kind of line that names CUDA. `test_launcher.py` runs this file under the launcher."""

import io
import os
import pickle
import subprocess
import sys
import time
import zipfile

import numpy as np
import pytest
import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn

import strewn.cpu

close = torch.testing.assert_close
DEVICES = ["cuda", "cuda:1", 0, np.int64(0), torch.device("cuda"), torch.device("cuda", 0)]


def test_cuda_gives_the_tensor_module_or_storage_itself():
    x, layer = torch.ones(2), nn.Linear(2, 2)
    for each in (x, layer, x.untyped_storage(), layer.weight):
        assert each.cuda() is each.cuda(0) is each
    assert x.cuda(non_blocking=True) is x
    images = torch.ones(1, 2, 3, 3).cuda(memory_format=torch.channels_last)
    assert images.is_contiguous(memory_format=torch.channels_last)


@pytest.mark.parametrize("device", DEVICES)
def test_a_cuda_device_is_the_cpu(device):
    x, double = torch.ones(2), {"device": device, "dtype": torch.float64}
    made = [
        torch.zeros(2, **double),
        torch.tensor([1, 2], **double),
        torch.as_tensor([1], **double),
        torch.rand_like(x, **double),
        torch.fft.fftfreq(4, **double),
        torch.randn(2, generator=torch.Generator(device), **double),
        x.new_full((2,), 3, **double),
        x.to(device, torch.float64),
        x.to(**double),
        nn.Linear(2, 2, **double).weight,
        nn.Linear(2, 2).to(device, torch.float64).weight,
        nn.LazyLinear(2).to(device, torch.float64)(x.double()),
    ]
    assert {(each.device.type, each.dtype) for each in made} == {("cpu", torch.float64)}
    assert isinstance(torch.Generator(device=device), torch.Generator)
    assert isinstance(torch.default_generator, torch.Generator)


def test_default_devices_and_other_devices():
    with torch.device("cuda"):
        assert torch.ones(1).is_cpu
    with torch.device("meta"):
        assert torch.ones(1).is_meta
    torch.set_default_device("cuda:0")
    assert torch.ones(1).is_cpu
    torch.set_default_device(None)
    assert torch.ones(1).to("meta").is_meta and torch.ones(1).to(int).dtype is torch.int64


def test_cuda_tensor_types_are_the_cpus():
    assert torch.cuda.FloatTensor(2, 3).shape == torch.cuda.IntTensor(torch.Size([2, 3])).shape
    close(torch.cuda.LongTensor([1, 2], device="cuda"), torch.tensor([1, 2]))
    for kind in (torch.cuda.DoubleTensor, "torch.cuda.DoubleTensor"):
        assert isinstance(torch.ones(1).type(kind), torch.cuda.DoubleTensor)
    assert not isinstance(torch.ones(1), torch.cuda.DoubleTensor)


def called_from(name, file, call):
    return eval(compile(f"torch.cuda.{call}", file, "eval"), {"torch": torch, "__name__": name})


def test_cuda_is_available_only_on_request_and_only_to_the_program():
    assert not called_from("train", "train.py", "is_available()")
    strewn.cpu.install(available=True, gpus=2)
    try:
        assert called_from("train", "train.py", "is_available()")
        assert torch.cuda.device_count() == 2
        assert not called_from("timm", os.path.join("site-packages", "timm.py"), "is_available()")
        assert not called_from("torch.nn", "nn.py", "is_available()")
    finally:
        strewn.cpu.install()


def test_the_program_counts_one_device_and_torch_none():
    assert torch.cuda.device_count() == 1
    assert called_from("torch.random", "random.py", "device_count()") == 0


def test_devices_can_be_chosen():
    torch.cuda.set_device(3)
    with torch.cuda.device(1), torch.cuda.device_of(torch.ones(1)):
        assert torch.cuda.current_device() == 0
    with pytest.raises(KeyError), torch.cuda.device("cuda"):
        raise KeyError


def test_waiting_and_seeding_leave_the_cpu_alone():
    before = torch.get_rng_state()
    torch.cuda.synchronize(), torch.cuda.empty_cache()
    torch.cuda.manual_seed(1), torch.cuda.manual_seed_all(1), torch.cuda.seed()
    torch.cuda.set_rng_state(torch.cuda.get_rng_state())
    torch.cuda.set_rng_state_all(torch.cuda.get_rng_state_all())
    assert torch.get_rng_state().equal(before)


@pytest.mark.filterwarnings("ignore")
def test_autocast_and_scaling_are_off():
    for context in (torch.cuda.amp.autocast(), torch.autocast("cuda", torch.bfloat16)):
        with context:
            assert nn.Linear(2, 2)(torch.ones(2)).dtype is torch.float32
    assert torch.cuda.amp.GradScaler().get_scale() == torch.amp.GradScaler("cuda").get_scale() == 1


@pytest.mark.parametrize(
    "product",
    [
        lambda x: x @ x,
        lambda x: torch.bmm(x, x),
        lambda x: torch.addmm(x[0, 0], x[0], x[0]),
        lambda x: torch.einsum("bij,bjk->bik", x, x),
        lambda x: F.linear(x, x[0], bias=x[0, 0]),
        lambda x: F.conv1d(x, x),
        lambda x: F.scaled_dot_product_attention(x, x, x),
    ],
)
def test_float16_is_multiplied_in_float32(product):
    from torch.utils._python_dispatch import TorchDispatchMode

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, arguments=(), keywords=None):
            if any(word in str(function) for word in ("mm", "conv", "attention")):
                multiplied.add(arguments[0].dtype)
            return function(*arguments, **keywords or {})

    x, multiplied = torch.randn(2, 8, 8).half().requires_grad_(), set()
    with Watch():
        (out := product(x)).sum().backward()
    assert multiplied == {torch.float32} and x.grad.dtype is torch.float16
    assert out.equal(product(x.float()).half())


@pytest.mark.filterwarnings("ignore:.*pin_memory")
def test_pinning_is_ignored():
    x = torch.ones(4, pin_memory=True)
    assert x.pin_memory() is x
    assert next(iter(torch.utils.data.DataLoader(x, 4, pin_memory=True))).equal(x)


def test_events_time_the_wall_clock_and_streams_do_nothing():
    start, stream = torch.cuda.Event(enable_timing=True), torch.cuda.Stream(priority=-1)
    start.record()
    with torch.cuda.stream(stream), torch.cuda.nvtx.range("work"):
        time.sleep(0.02)
        torch.ones(1).record_stream(stream)
    torch.cuda.current_stream().wait_stream(stream)
    (end := stream.record_event()).synchronize()
    assert 15 < start.elapsed_time(end) < 10_000


def test_memory_is_the_hosts():
    torch.cuda.reset_peak_memory_stats()
    assert torch.cuda.max_memory_allocated("cuda") == torch.cuda.memory_reserved() == 0
    assert torch.cuda.get_device_properties(0).total_memory == torch.cuda.mem_get_info()[1] > 2**28
    assert torch.cuda.get_device_name(0) == "CPU"


@pytest.mark.parametrize(
    "location", [None, "cuda", torch.device("cuda", 1), {"cuda:0": "cuda:1"}, lambda s, _: s.cuda()]
)
def test_a_checkpoint_from_a_gpu_loads(location, monkeypatch):
    with monkeypatch.context() as saving:
        saving.setattr(torch.serialization, "location_tag", lambda _: "cuda:0")
        torch.save(torch.arange(3), file := io.BytesIO())
    with zipfile.ZipFile(file) as archive:
        assert b"cuda:0" in archive.read("archive/data.pkl")
    close(torch.load(io.BytesIO(file.getvalue()), location), torch.arange(3))


@pytest.mark.parametrize("backend", ["nccl", "NCCL", "cpu:gloo,cuda:nccl"])
def test_distributed_training_runs_over_gloo_with_plain_norms(backend, tmp_path):
    meeting = {"init_method": (tmp_path / "meeting").as_uri(), "rank": 0, "world_size": 1}
    dist.init_process_group(backend, **meeting, device_id=torch.device("cuda", 0))
    try:
        assert dist.get_backend() == dist.get_backend(dist.new_group(backend=backend)) == "gloo"
        dist.barrier(device_ids=[0])
        norm, x = nn.SyncBatchNorm.convert_sync_batchnorm(nn.BatchNorm1d(2)), torch.randn(5, 2)
        shared = nn.parallel.DistributedDataParallel(norm.cuda(), [0], output_device=0)
        close(out := shared(x), nn.BatchNorm1d(2)(x))
        out.sum().backward()
    finally:
        dist.destroy_process_group()


def test_data_parallel_keeps_its_prefix():
    shared = nn.DataParallel(nn.Linear(2, 2), device_ids=[0]).cuda()
    assert list(shared.state_dict()) == ["module.weight", "module.bias"]
    assert shared(torch.ones(3, 2).cuda()).shape == (3, 2)


def test_is_cuda_stays_false():
    assert not torch.ones(1).cuda().is_cuda


def test_histc_counts_integers():
    values = torch.tensor([0, 1, 1]).int()
    for counts in (torch.histc(values, 2, 0, 1), values.histc(bins=2, min=0, max=1)):
        close(counts, torch.tensor([1, 2]).int())


def test_any_python_that_it_starts_is_patched_and_says_nothing():
    code = "import torch; print(torch.ones(1, device='cuda').device)"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (done.stdout.strip(), "strewn" in done.stderr) == ("cpu", False)


def test_patched_functions_can_be_pickled():
    for each in (torch.zeros, F.linear, torch.Tensor.to, torch.cuda.synchronize):
        assert pickle.loads(pickle.dumps(each)) is each


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear, self.conv = nn.Linear(3, 3), nn.Conv1d(2, 2, 1)

    def forward(self, x):
        y = self.conv(self.linear(x)) + torch.ones(3, device=x.device) + torch.zeros_like(x)
        return torch.einsum("bij,bkj->bik", torch.matmul(y, torch.eye(3)), y.to(torch.float32))


@pytest.mark.filterwarnings("ignore:.*torch.jit")
@pytest.mark.skipif(not hasattr(torch.jit, "script"), reason="this PyTorch has no TorchScript")
def test_torchscript_still_compiles():
    network, x = Network(), torch.randn(1, 2, 3)
    torch.jit.save(torch.jit.script(network), file := io.BytesIO())
    close(torch.jit.load(io.BytesIO(file.getvalue()), "cuda")(x), network(x))


def test_the_compiler_takes_it_all_in_one_graph():
    network, x = Network(), torch.randn(1, 2, 3)

    def step(x):
        return network(x.cuda().to("cuda:0")) @ torch.ones(2, device="cuda")

    close(torch.compile(step, fullgraph=True, backend="aot_eager")(x), step(x))
