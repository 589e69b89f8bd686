"""PyTorch's tensors and data loaders. `tests/run --torch` runs these."""

import importlib

import pytest

from exact import assert_accurate
from package import run_script
from python_client import ask, client_fixture, welford  # noqa: F401

pytestmark = pytest.mark.torch


@pytest.fixture(scope="module")
def torch():
    return importlib.import_module("torch")


@pytest.fixture(scope="module")
def device(torch):
    """Needs no hardware, and like a GPU it keeps its tensors from NumPy."""
    importlib.import_module("torch._lazy.ts_backend").init()
    with pytest.raises(TypeError, match="lazy"):
        torch.ones(2).to("lazy").numpy()
    return "lazy"


@pytest.mark.filterwarnings("ignore:.*quantize")
def test_tensors_work_as_they_are(client, name, torch, device):
    plain = torch.arange(24.).reshape(2, 3, 4) / 4 - 2
    learning = plain.clone().requires_grad_()
    tensors = [plain, learning, learning * 1, torch.nn.Parameter(plain), learning.bfloat16(),
               plain.half(), plain.double(), plain.to(device), plain.to_sparse(),
               plain.bfloat16().to(device).requires_grad_(), plain.transpose(0, 2).contiguous()
               .transpose(0, 2), torch.quantize_per_tensor(plain, 0.25, 0, torch.qint8)]
    for index, tensor in enumerate(tensors):
        client.push(name, tensor, {"case": index})
        client.push(name + ".list", [tensor, [tensor]], {"case": index})
        client.push(name + ".axis", tensor, {"case": index}, axis=(0, 2))
    values, count = plain.flatten().tolist(), len(tensors)
    for suffix, expected in [("", [values]), (".list", [2 * values]),
                             (".axis", plain.transpose(0, 1).flatten(1).tolist())]:
        for series, own in zip(ask(client, name + suffix), count * expected, strict=True):
            assert_accurate(series, own)
    learning.sum().backward()
    assert learning.grad.eq(1).all()


def test_tensors_as_losses_weights_and_summaries(client, name, torch, device):
    x = torch.tensor([[1., 2.], [3., 6.]], dtype=torch.bfloat16, requires_grad=True)
    client.push(name, x.sum(), {"a": 0}, weight=torch.tensor(32))
    client.push(name, [x.sum(), x.max().to(device)], {"a": 1})
    client.push(name, x, {"a": 2}, weight=(x > 1).to(device))
    client.push_summary(name, {"a": 3}, count=2, mean=x.mean(0), variance=x.var(0, unbiased=False))
    assert [(s.count, s.mean) for s in client.query(name, fresh=True)] == [
        (32, 12), (2, 9), (3, pytest.approx(11 / 3, 1e-15)), (2, 2), (2, 4)]
    with pytest.raises(welford.InvalidError, match="infinity"):
        client.push(name, x / 0)
    assert client.query(name + ".invalid", fresh=True)[0].sum == 4
    for tensor in torch.tensor(1j), torch.tensor([1j]).conj():
        with pytest.raises(TypeError, match="complex"):
            client.push(name, [tensor])


def test_a_batch_of_images_is_taken(client, name, torch):
    batch = torch.arange(3, dtype=torch.uint8).reshape(3, 1, 1).expand(64, 3, 224, 224)
    client.push(name, batch, axis=(0, 2, 3))
    assert [(s.count, s.mean) for s in client.query(name, fresh=True, timeout=60)] == [
        (64 * 224 * 224, channel) for channel in range(3)]


def test_tensors_need_no_numpy_and_the_package_imports_no_torch(cluster, name, tmp_path):
    run_script(f"""
import sys, welford
welford.push("{name}", [1])
assert "torch" not in sys.modules
sys.modules["numpy"] = None
import torch
welford.push("{name}", torch.tensor([[2., 3.]], requires_grad=True))
""", cluster[0], tmp_path)
    assert_accurate(cluster[0].series(name), [1, 2, 3])


@pytest.mark.parametrize("method", ["fork", "forkserver"])
def test_a_data_loader_s_workers_inherit_the_default_client(cluster, name, tmp_path, method):
    run_script(f"""
import torch, welford

def collate(items):
    welford.push("{name}", torch.tensor(items))

if __name__ == "__main__":
    welford.set_default_client(welford.Client(tags=dict(job="a")))
    list(torch.utils.data.DataLoader(range(40), 4, num_workers=2, collate_fn=collate,
                                     multiprocessing_context="{method}"))
""", cluster[0], tmp_path, timeout=180)
    assert_accurate(cluster[0].series(name, "-t", "job=a"), list(range(40)))


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_data_loader_s_workers_flush_when_the_program_ends_them(cluster, name, tmp_path, method):
    done = run_script(f"""
import signal, torch, welford

def collate(items):
    welford.push("{name}", items)

if __name__ == "__main__":
    signal.signal(signal.SIGTERM, print)
    loader = torch.utils.data.DataLoader(range(40), 4, num_workers=2, collate_fn=collate,
                                         persistent_workers=True,
                                         multiprocessing_context="{method}")
    list(loader), list(loader)
""", cluster[0], tmp_path, timeout=180)
    assert done.stderr == ""
    assert_accurate(cluster[0].series(name), 2 * list(range(40)))
