"""The conventions of each replaced package, against loops that spell them out."""

import importlib
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import point_reference as ref

torch = pytest.importorskip("torch")

DROPINS = Path(__file__).parents[2] / "dropin"
SIZES = [40, 0, 3, 57]
XYZ = torch.from_numpy(ref.cloud("lattice", 100))
BATCH = torch.repeat_interleave(torch.tensor(SIZES))
OFFSET = torch.tensor(SIZES).cumsum(0).int()
PTR = [0, *OFFSET.tolist()]
SQUARES = torch.from_numpy(ref.squares(XYZ.numpy(), XYZ.numpy())).masked_fill(
    BATCH[:, None] != BATCH, torch.inf
)
close = torch.testing.assert_close


def dropin(package):
    (folder,) = DROPINS.glob(f"*/{package}/__init__.py")
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder.parents[1])
        return importlib.import_module(package)


@pytest.fixture(scope="module", autouse=True)
def _forgotten_afterwards():
    yield
    # Libraries take this name for the whole package.
    for name in [name for name in sys.modules if name.partition(".")[0] == "flash_attn"]:
        del sys.modules[name]


def random(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape)))


def by_distance(query):
    distances, rows = SQUARES[query].sort(stable=True)
    return rows[distances < torch.inf].tolist()


def edges_of(neighbours):
    return [[query, row] for query in range(len(XYZ)) for row in neighbours(query)]


@pytest.mark.filterwarnings("ignore:.*torch.jit.script")
@pytest.mark.parametrize("is_scripted", [False, True])
def test_torch_clusters_functions(is_scripted):
    if is_scripted and not hasattr(torch.jit, "script"):
        pytest.skip("this PyTorch no longer has TorchScript")
    package = dropin("torch_cluster")
    knn, knn_graph, radius, radius_graph, fps, grid = (
        (torch.jit.script if is_scripted else lambda own: own)(getattr(package, name))
        for name in ("knn", "knn_graph", "radius", "radius_graph", "fps", "grid_cluster")
    )

    def within(query, loop=True):
        return [
            row for row in (SQUARES[query] < 1).nonzero()[:, 0].tolist() if loop or row != query
        ][:4]

    assert knn(XYZ, XYZ, 5, BATCH, BATCH).T.tolist() == edges_of(
        lambda query: by_distance(query)[:5]
    )
    others = edges_of(lambda query: [row for row in by_distance(query)[:2] if row != query][:1])
    assert knn_graph(XYZ, 1, BATCH).flip(0).T.tolist() == others
    assert knn_graph(XYZ, 1, BATCH, flow="target_to_source").T.tolist() == others
    assert radius(XYZ, XYZ, 1.0, BATCH, BATCH, 4).T.tolist() == edges_of(within)
    assert radius_graph(XYZ, 1.0, BATCH, False, 4).flip(0).T.tolist() == edges_of(
        lambda query: within(query, False)
    )
    expected = [
        first + row
        for first, size in zip(PTR, SIZES, strict=False)
        for row in ref.farthest(XYZ[first : first + size].numpy(), -(-size // 2))
    ]
    assert fps(XYZ, BATCH, random_start=False).tolist() == expected
    assert fps(XYZ, ratio=torch.tensor([0.5]), random_start=False, ptr=PTR).tolist() == expected
    assert len(fps(random(700, 3), ratio=0.3)) == 210
    assert grid(torch.tensor([[0.0, 0], [11, 9], [2, 8]]), torch.tensor([5.0, 5])).tolist() == [
        0,
        5,
        3,
    ]


def test_torch_clusters_further_rules():
    package = dropin("torch_cluster")
    torch.manual_seed(1)
    starts = (torch.rand(2) * 50).long() + torch.tensor([0, 50])
    torch.manual_seed(1)
    close(package.fps(XYZ, ratio=0.01, ptr=[0, 50, 100]), starts)
    x = torch.tensor([[1.0, 0], [9, 9], [0, 1]])
    assert package.knn(x, torch.tensor([[0.6, 0.5]]), 1, cosine=True).tolist() == [[0], [1]]
    assert package.knn(x[:, 0], x[:1, 1], 10**9).tolist() == [[0, 0, 0], [2, 0, 1]]
    assert package.knn(x[:0], x, 2).shape == package.radius(x, x[:0], 1.0).shape == (2, 0)
    assert package.nearest(XYZ, XYZ, BATCH, BATCH).tolist() == [
        by_distance(query)[0] for query in range(100)
    ]
    for mistake, message in [
        (lambda: package.knn_graph(XYZ, 2, BATCH.flip(0)), "batch must be sorted"),
        (lambda: package.fps(XYZ, BATCH[1:]), "each of 100 points"),
        (lambda: package.radius_graph(XYZ, 1.0, BATCH, batch_size=2), "must be in 0..2"),
        (lambda: package.knn(XYZ, XYZ, 2, BATCH), "batch_y is missing"),
        (lambda: package.nearest(XYZ, XYZ, BATCH, BATCH.clamp(max=2)), "the same clouds"),
        (lambda: package.fps(XYZ, ratio=-1.0), "the ratio is"),
    ]:
        with pytest.raises(ValueError, match=message):
            mistake()
    with pytest.raises(NotImplementedError, match="real torch_cluster"):
        package.graclus_cluster()


def test_a_share_of_a_cloud_is_not_rounded_up_by_its_last_bit():
    fps = dropin("torch_cluster").fps
    for size in (21, 25, 47, 59, 77):
        for ratio in (15 / size, torch.tensor(15 / size)):
            assert len(fps(XYZ[:size], ratio=ratio)) == 15
    assert len(fps(XYZ, ratio=0.1501)) == 16
    assert len(dropin("pyg_lib").ops.fps(XYZ, torch.tensor([0, 100]), 0.07)) == 7


def test_batches_and_offsets_may_be_whole_floats():
    knn_graph, knn_query = dropin("torch_cluster").knn_graph, dropin("pointops").knn_query
    close(knn_graph(XYZ, 2, BATCH.float()), knn_graph(XYZ, 2, BATCH))
    close(knn_graph(XYZ, 2, BATCH > 0), knn_graph(XYZ, 2, BATCH.clamp(max=1)))
    close(knn_query(2, XYZ, OFFSET.float()), knn_query(2, XYZ, OFFSET))
    with pytest.raises(TypeError, match="must hold integers"):
        knn_graph(XYZ, 2, BATCH / 2)


def test_pyg_libs_operators_have_defaults_and_extend_the_shorter_bounds():
    ops, ptr = dropin("pyg_lib").ops, torch.tensor(PTR)
    nearest = edges_of(lambda query: by_distance(query)[:1])
    assert torch.ops.pyg.knn(XYZ, XYZ, ptr, ptr).T.tolist() == nearest
    assert ops.knn(XYZ, XYZ[:40], 1, ptr, ptr[:2]).T.tolist() == nearest[:40]
    assert ops.nearest(XYZ, XYZ, ptr, ptr).tolist() == [row for _, row in nearest]
    assert ops.radius(XYZ, XYZ, 0.1, ptr, ptr, 1).T.tolist() == nearest
    assert len(torch.ops.pyg.fps(XYZ, ptr)) == len(ops.fps(XYZ, ptr)) == 20 + 2 + 29
    assert ops.grid_cluster(XYZ, torch.full((3,), 9.0)).tolist() == [0] * 100


@pytest.mark.rust_only
@pytest.mark.parametrize(
    ("has_knn", "has_sparse", "stays"), [(1, 0, True), (1, 1, False), (0, 0, False)]
)
def test_pyg_keeps_its_own_samplers(tmp_path, monkeypatch, has_knn, has_sparse, stays):
    if has_sparse:
        (tmp_path / "torch_sparse.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    flags = SimpleNamespace(WITH_PYG_LIB=True, **dict.fromkeys(["WITH_KNN"] * has_knn))
    monkeypatch.setitem(sys.modules, "torch_geometric.typing", flags)
    assert not hasattr(dropin("pyg_lib"), "partition")
    assert flags.WITH_PYG_LIB is stays


def padded(rows, count=6):
    return [*rows, *[-1] * count][:count]


@pytest.mark.parametrize("pairs_at_once", [128, 1024, 1 << 19])
def test_pointops_queries(pairs_at_once, monkeypatch):
    package = dropin("pointops")
    monkeypatch.setattr(package._queries, "_PAIRS_AT_ONCE", pairs_at_once)

    def check(found, neighbours):
        rows, distances = found
        assert (rows.dtype, distances.dtype) == (torch.int32, torch.float32)
        assert rows.tolist() == [padded(neighbours(query)) for query in range(100)]
        close(
            distances, SQUARES.gather(1, rows.long().clamp(min=0)).sqrt().masked_fill(rows < 0, 1e5)
        )

    def shell(query):
        return [
            row
            for row in by_distance(query)
            if not 0 < SQUARES[query, row] < 1 and SQUARES[query, row] < 2.25
        ]

    def spread(rows):
        return rows if len(rows) <= 6 else [rows[at * len(rows) // 6] for at in range(6)]

    check(package.knn_query(6, XYZ, OFFSET), by_distance)
    check(
        package.ball_query(6, 1.5, 1, XYZ, OFFSET.long(), XYZ.clone(), OFFSET),
        lambda query: spread(shell(query)),
    )
    torch.manual_seed(0)
    order = torch.cat(
        [
            torch.randperm(size, dtype=torch.int32) + first
            for first, size in zip(PTR, SIZES, strict=False)
        ]
    ).tolist()
    torch.manual_seed(0)
    check(
        package.random_ball_query(6, 1.5, 1, XYZ, OFFSET),
        lambda query: sorted(shell(query), key=order.index),
    )
    picks = package.farthest_point_sampling(XYZ, OFFSET, torch.tensor([4, 4, 5, 5]))
    assert picks.tolist() == [*ref.farthest(XYZ[:40].numpy(), 4), 40]
    dilated = package.query_and_group(4, XYZ, None, None, None, OFFSET, None, 2, with_feat=False)
    assert dilated[0].tolist() == by_distance(0)[:10:3]
    assert dilated[40].tolist() == [by_distance(40)[rank] for rank in (0, 0, 1, 2)]
    close(package.batch2offset(BATCH), OFFSET)
    close(package.offset2batch(OFFSET), BATCH)
    with pytest.raises(ValueError, match="offset ends at 43, but there are 100"):
        package.knn_query(6, XYZ, OFFSET[:-1])
    with pytest.raises(ValueError, match="new_offset has 1"):
        package.knn_query(6, XYZ, OFFSET, XYZ, OFFSET[-1:])


def test_pointops_features():
    package, features = dropin("pointops"), random(100, 6)
    grouped, rows = package.knn_query_and_group(features, XYZ, OFFSET, nsample=5, with_xyz=True)
    is_real = (rows >= 0)[..., None]
    near = features[rows] * is_real
    close(grouped, torch.cat([(XYZ[rows] - XYZ[:, None]) * is_real, near], 2))
    close(package.subtraction(-features, features, rows), -features[:, None] - near)
    for shared in (3, 4):
        position, weight = random(100, 5, 6), random(100, 5, shared)
        expected = ((near + position) * weight[..., torch.arange(6) % shared]).sum(1)
        close(package.aggregation(features, position, weight, rows), expected)
    weights = 1 / (SQUARES.gather(1, rows[:, :3].long()).sqrt() + 1e-8)
    expected = (near[:, :3] * weights[..., None]).sum(1) / weights.sum(1, True)
    close(package.interpolation(XYZ, XYZ, features, OFFSET, OFFSET), expected)
    value, targets, sources = features.view(100, 2, 3), rows[:, 1], rows[:, 2]
    scores = package.attention_relation_step(value, -value, XYZ[1], targets, sources)
    close(scores, -(value[targets] * value[sources] * XYZ[1]).sum(2))
    expected = torch.zeros_like(value).index_add(0, targets, scores[..., None] * value[sources])
    close(package.attention_fusion_step(scores, value, targets, sources), expected)


def test_pointnet2_functions():
    utils, clouds = dropin("pointnet2_ops").pointnet2_utils, XYZ.view(2, 50, 3)
    line = torch.tensor([[0.0, 2, 0.01, 5], [0, 0, 0, 0]])[..., None] * torch.tensor([1, 0, 0])
    assert utils.furthest_point_sample(line, 5).tolist() == [[0, 3, 1, 1, 1], [0] * 5]
    small = torch.tensor([[[0.01], [0], [0.02], [-0.03], [0.04]]]) * torch.tensor([1, 0, 0])
    assert utils.furthest_point_sample(small, 5).tolist() == [[0, 3, 4, 2, 0]]
    centres = torch.cat([clouds[:, :4], torch.full((2, 1, 3), 99)], 1)
    balls = utils.ball_query(0.8, 6, clouds, centres)
    for cloud, queries, found in zip(clouds, centres, balls.tolist(), strict=True):
        inside = [
            np.flatnonzero(each < 0.64).tolist() or [0]
            for each in ref.squares(cloud.numpy(), queries.numpy())
        ]
        assert found == [(rows + rows[:1] * 6)[:6] for rows in inside]
    distances, rows = utils.three_nn(centres, clouds[:, :2])
    close(distances[..., :2], torch.cdist(centres, clouds[:, :2]).sort().values)
    assert rows.dtype is balls.dtype is torch.int32
    assert distances[..., 2].isinf().all() and not rows[..., 2].any()
    features, weights = random(2, 4, 50), random(2, 5, 3)
    grouped = torch.stack([own[:, index] for own, index in zip(features, balls, strict=True)])
    close(utils.grouping_operation(features, balls), grouped)
    close(utils.gather_operation(features, balls[..., 1]), grouped[..., 1])
    close(
        utils.three_interpolate(features, balls[..., :3], weights),
        (grouped[..., :3] * weights[:, None]).sum(3),
    )
    close(utils.QueryAndGroup(0.8, 6)(clouds, centres, features)[:, 3:], grouped)
    with pytest.raises(IndexError, match="an index is 50"):
        utils.gather_operation(features, torch.tensor([[50], [0]]))


def test_pointnet2_modules_train():
    modules, clouds, widths = (
        dropin("pointnet2_ops").pointnet2_modules,
        XYZ.view(2, 50, 3),
        [[0, 8], [0, 4]],
    )
    down, pool, up = (
        modules.PointnetSAModuleMSG(9, [0.8, 2], [4, 8], widths),
        modules.PointnetSAModule([12, 7], bn=False),
        modules.PointnetFPModule([19, 5]),
    )
    centres, features = down(clouds, None)
    nowhere, pooled = pool(centres, features)
    out = modules.PointnetFPModule([5, 2])(
        clouds, centres, None, up(centres, nowhere, features, pooled)
    )
    out.sum().backward()
    assert (out.shape, widths, nowhere) == ((2, 2, 50), [[3, 8], [3, 4]], None)
    assert list(pool.state_dict()) == ["mlps.0.0.weight", "mlps.0.0.bias"]
    assert all(each.grad.any() for each in down.parameters())


@pytest.mark.parametrize("causal", [False, True])
def test_flash_attns_six_functions(causal, pytestconfig):
    package, q, kv = dropin("flash_attn"), random(2, 5, 4, 8), random(2, 3, 2, 2, 8)

    def dense(q, k, v):
        k, v = (each.repeat_interleave(q.shape[2] // k.shape[2], 2) for each in (k, v))
        scores = torch.einsum("bqhd,bkhd->bhqk", q, k) * 0.3
        is_hidden = (
            torch.arange(k.shape[1]) - k.shape[1] > torch.arange(q.shape[1])[:, None] - q.shape[1]
        )
        weights = scores.masked_fill(is_hidden & causal, -torch.inf).softmax(3).nan_to_num()
        return torch.einsum("bhqk,bkhd->bqhd", weights, v)

    options, expected = (0.0, 0.3, causal), dense(q, *kv.unbind(2))
    bounds = torch.tensor([0, 5, 10]).int(), torch.tensor([0, 3, 6]).int(), 5, 3
    rows, keys = q.flatten(0, 1), kv.flatten(0, 1)
    close(package.flash_attn_func(q, *kv.unbind(2), softmax_scale=0.3, causal=causal), expected)
    close(package.flash_attn_kvpacked_func(q, kv, *options), expected)
    close(
        package.flash_attn_varlen_func(rows, *keys.unbind(1), *bounds, *options),
        expected.flatten(0, 1),
    )
    close(
        package.flash_attn_varlen_kvpacked_func(rows, keys, *bounds, *options),
        expected.flatten(0, 1),
    )
    qkv = random(2, 5, 3, 4, 8).bfloat16()
    expected = dense(*qkv.float().unbind(2)).bfloat16()
    # Torch's fused kernel, which the other back ends use, also rounds the weights to bfloat16.
    slack = {"atol": 8e-3, "rtol": 1.6e-2} if pytestconfig.getoption("backend") else {}
    close(package.flash_attn_qkvpacked_func(qkv, *options), expected, **slack)
    close(
        package.flash_attn_varlen_qkvpacked_func(qkv.flatten(0, 1), bounds[0], 1, *options),
        expected.flatten(0, 1),
        **slack,
    )
    assert not package.flash_attn_qkvpacked_func(qkv, 0.5, 0.3, causal).equal(expected)
    with pytest.raises(NotImplementedError, match="window_size"):
        package.flash_attn_qkvpacked_func(qkv, window_size=(2, 2))


@pytest.mark.parametrize("causal", [False, True])
def test_flash_attn_takes_rows_outside_its_windows_for_padding(causal):
    attend = dropin("flash_attn").flash_attn_varlen_func
    q, k, v = random(3, 12, 2, 4).requires_grad_()
    own, other = torch.tensor([1, 4, 9]), torch.tensor([2, 4, 10])
    found = attend(q, k, v, own, other, 5, 6, causal=causal)
    expected = attend(q[1:9], k[2:10], v[2:10], own - 1, other - 2, 5, 6, causal=causal)
    close(found, torch.nn.functional.pad(expected, (0, 0, 0, 0, 1, 3)))
    close(*(torch.autograd.grad(each.square().sum(), [q, k, v]) for each in (found, expected)))
    with pytest.raises(ValueError, match="cu_seqlens"):
        attend(q, k, v, own + 4, other, 5, 6)


def test_flash_attn_has_the_module_that_xformers_looks_up():
    with pytest.raises(NotImplementedError, match="pip uninstall strewn-flash-attn"):
        dropin("flash_attn").flash_attn_interface.flash_attn_gpu.varlen_fwd()


@pytest.mark.parametrize("options", [{}, {"cross_attn": True}, {"num_heads_kv": 2, "causal": True}])
def test_flash_attns_layer_matches_torchs(options):
    dropin("flash_attn")
    from flash_attn.modules.mha import MHA

    layer, theirs = MHA(16, 4, **options), torch.nn.MultiheadAttention(16, 4, batch_first=True)
    state = layer.state_dict()
    for part in ("weight", "bias"):
        names = ["Wq", "Wkv"] if layer.cross_attn else ["Wqkv"]
        q, kv = torch.cat([state.pop(f"{name}.{part}") for name in names]).tensor_split([16])
        heads = kv.unflatten(0, (-1, 4)).repeat_interleave(4 // layer.num_heads_kv, 0)
        state[f"in_proj_{part}"] = torch.cat([q, heads.flatten(0, 1)])
    theirs.load_state_dict(state)
    x, other = random(2, 5, 16), random(2, 7, 16) if layer.cross_attn else None
    keys = x if other is None else other
    kept = torch.arange(keys.shape[1]) < torch.tensor([[3], [9]])
    future = torch.ones(5, 5, dtype=torch.bool).triu(1) if layer.causal else None
    close(layer(x, other, kept), theirs(x, keys, keys, ~kept, attn_mask=future)[0])
    with pytest.raises(NotImplementedError, match="rotary_emb_dim"):
        MHA(16, 4, rotary_emb_dim=2)


def test_flash_attn_unpads_and_pads():
    dropin("flash_attn")
    from flash_attn.bert_padding import pad_input, unpad_input

    x, mask = random(2, 3, 4).requires_grad_(), torch.tensor([[1, 1, 0], [1, 0, 0]])
    rows, places, bounds, longest, lengths = unpad_input(x, mask)
    assert (places.tolist(), longest) == ([0, 1, 3], 2)
    close((bounds, lengths), (torch.tensor([0, 2, 3]).int(), torch.tensor([2, 1]).int()))
    close(again := pad_input(rows, places, 2, 3), x * mask[..., None])
    close(torch.autograd.grad(again.sum(), x)[0], mask[..., None].expand_as(x).float())
