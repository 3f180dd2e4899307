"""The functions under TorchScript, tracing, compilation and autocast."""

import inspect
import io

import pytest

torch = pytest.importorskip("torch")

from torch import tensor  # noqa: E402
from torch.utils.checkpoint import checkpoint  # noqa: E402

from strewn import scatter as ss  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit")
needs_torchscript = pytest.mark.skipif(
    not hasattr(torch.jit, "script"), reason="this PyTorch no longer has TorchScript"
)
INDEX, POINTERS = tensor([0, 0, 1, 3, 3, 3]), tensor([0, 2, 2, 3, 3, 5, 6])
FUNCTIONS = [name for name in ss.__all__ if name != "EdgePlan"]


def values(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0)).requires_grad_()


def operands(name):
    """What follows a source of six rows. Every size that the function takes is given."""
    taken = inspect.signature(getattr(ss, name)).parameters
    indices = [POINTERS] if "indptr" in taken else [INDEX] * (1 + ("gather_index" in taken))
    options = {"dim": 0, "dim_size": 5, "weight": torch.linspace(1, 2, 6)}
    return indices, {key: value for key, value in options.items() if key in taken}


def with_gradient(result, src):
    results = result if isinstance(result, tuple | list) else (result,)
    total = sum(each.square().sum() for each in results if each.requires_grad)
    return *results, torch.autograd.grad(total, src)[0]


@needs_torchscript
@pytest.mark.parametrize("name", FUNCTIONS)
def test_every_function_is_scriptable(name):
    function, (indices, options), src = getattr(ss, name), operands(name), values(6, 2)
    expected = with_gradient(function(src, *indices, **options), src)
    scripted = torch.jit.script(function)
    torch.testing.assert_close(with_gradient(scripted(src, *indices, **options), src), expected)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_every_function_keeps_its_type_under_autocast(name):
    function, (indices, options), src = getattr(ss, name), operands(name), values(6, 2)
    expected = with_gradient(function(src, *indices, **options), src)
    with torch.autocast("cpu"):
        torch.testing.assert_close(with_gradient(function(src, *indices, **options), src), expected)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_every_result_may_be_changed_in_place(name):
    function, (indices, options), src = getattr(ss, name), operands(name), values(6, 2)
    expected = with_gradient(function(src, *indices, **options), src)[-1]
    result = function(src, *indices, **options)
    (result[0] if isinstance(result, tuple) else result).neg_()
    torch.testing.assert_close(with_gradient(result, src)[-1], expected)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_every_function_can_be_checkpointed_and_functionalized(name):
    function, (indices, options), src = getattr(ss, name), operands(name), values(6, 2)
    expected = with_gradient(function(src, *indices, **options), src)
    recomputed = checkpoint(function, src, *indices, use_reentrant=False, **options)
    torch.testing.assert_close(with_gradient(recomputed, src), expected)
    pure = torch.func.functionalize(function)(src, *indices, **options)
    torch.testing.assert_close(with_gradient(pure, src), expected)


@needs_torchscript
def test_a_scripted_call_writes_out_and_can_be_saved():
    def pool(src: torch.Tensor, index: torch.Tensor, out: torch.Tensor) -> None:
        ss.scatter(src, index, 0, out, reduce="max")

    saved, out = io.BytesIO(), torch.ones(4)
    torch.jit.save(torch.jit.script(pool), saved)
    torch.jit.load(io.BytesIO(saved.getvalue()))(torch.arange(6.0), INDEX, out)
    assert out.tolist() == [1, 2, 1, 5]


@needs_torchscript
def test_a_trace_follows_new_inputs():
    traced = torch.jit.trace(lambda x, i: ss.scatter_mean(x, i), (torch.ones(6), INDEX))
    assert traced(tensor([2.0, 4.0]), tensor([1, 1])).tolist() == [0, 3]


def test_one_graph_holds_every_function():
    calls = [(getattr(ss, name), *operands(name)) for name in FUNCTIONS if "_add" not in name]
    plan, src = ss.EdgePlan(INDEX.flip(0), INDEX, 6), values(6, 2)

    def everything(x):
        results = [plan.gather_scatter(x, reduce="max"), ss.scatter_softmax(x, INDEX, 0)]
        for function, indices, options in calls:
            if function is ss.gather_csr:
                options = {"out": torch.zeros(6, 2)}
            result = function(x, *indices, **options)
            results.append(result[0] if isinstance(result, tuple) else result)
        return results

    compiled = torch.compile(everything, fullgraph=True, backend="aot_eager")
    torch.testing.assert_close(
        with_gradient(compiled(src), src), with_gradient(everything(src), src)
    )


@pytest.mark.filterwarnings("error:Dynamo")
def test_a_compiled_call_takes_its_size_from_a_tensor():
    def pool(x, index):
        return ss.scatter_add(x, index, 0, dim_size=index.max() + 2)

    assert torch.compile(pool, backend="eager")(torch.ones(6), INDEX).tolist() == [2, 1, 0, 3, 0]


def test_meta_tensors_give_shapes():
    src, index = torch.empty(6, 2, device="meta"), INDEX.to("meta")
    assert ss.scatter_max(src, index, 0, dim_size=9)[1].shape == (9, 2)


OPERATORS = [
    ("scatter_reduce", lambda: (values(6, 2), INDEX, 0, None, "index", "mean", None)),
    ("scatter_reduce", lambda: (values(2, 6).T, INDEX, 0, None, "index", "mul", values(4, 2))),
    ("scatter_extreme", lambda: (values(6, 2), POINTERS, 0, None, "csr", "max", None)),
    ("scatter_gather", lambda: (values(6, 2), POINTERS, 0, None, "csr", None)),
    ("scatter_place", lambda: (values(3), tensor([4, 0, 2]), 0, 4)),
    ("scatter_statistic", lambda: (values(6, 2), INDEX, 0, None, "softmax", 0.0)),
    ("scatter_statistic", lambda: (values(6, 2), INDEX, 0, 5, "logsumexp", 1e-12)),
    ("edge_sum", lambda: (values(6, 2), INDEX, INDEX.flip(0), values(6, 1), 4, True)),
    ("edge_products", lambda: (values(6, 2), INDEX, values(4, 2), INDEX.flip(0), 1)),
]


@pytest.mark.parametrize(("name", "arguments"), OPERATORS)
def test_operators_pass_opcheck(name, arguments):
    results = torch.library.opcheck(getattr(torch.ops.strewn, name).default, arguments())
    assert set(results.values()) == {"SUCCESS"}
