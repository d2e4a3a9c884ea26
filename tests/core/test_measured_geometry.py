"""Measured geometries: against the written ones, against what networks really do, and as users meet them."""

import copy
from dataclasses import replace

import numpy as np
import pytest
import timm
import torch
import torchvision
from PIL import Image
from torch import nn

import vitscope
from support import own_networks as own
from support.geometry import hear, load, misses, noise, transposed
from support.models import public
from vitscope.attention import measuring, summary
from vitscope.attention.families import known_structure
from vitscope.attention.hooks import capturing
from vitscope.attention.lattice import tokens_on_grid
from vitscope.attention.measured import MeasuredStructure
from vitscope.attention.measuring import measure
from vitscope.attention.remembered import geometry_folder
from vitscope.catalog.classes import Label
from vitscope.catalog.entries import Entry, Preprocessing
from vitscope.classifier import model_of as classifier_model
from vitscope.errors import VitscopeError
from vitscope.explain.abilities import abilities_of, summary_of
from vitscope.explain.analysis import Analysis
from vitscope.explain.depth import measure_depth
from vitscope.explain.head_trace import trace_head
from vitscope.explain.methods import METHODS
from vitscope.explain.what_if import predict_if
from vitscope.models.model import Model
from vitscope.progress import finish

PHOTO = Image.fromarray(np.random.default_rng(0).integers(0, 255, (*own.SIZE, 3), np.uint8))
WIDE = (128, 192)
pytestmark = pytest.mark.filterwarnings("ignore:This map can mislead")


def slow(*names):
    return [pytest.param(name, marks=pytest.mark.slow) for name in names]


def model_of(network, size=own.SIZE):
    entry = Entry("own", "Own", "", "", "own", Preprocessing(size, "squash", 1.0), num_classes=5)
    return Model("own", "Own", network.eval(), entry, tuple(Label(str(index)) for index in range(5)))


def captured_from(structure, pixels):
    captured = []
    with torch.no_grad(), capturing(structure) as hooks:
        hooks.hook_attention(captured.append)
        return captured, structure.network(pixels)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_a_large_cnn_s_feature_map_is_found_among_its_last_modules(monkeypatch):
    model, counts, find = load("resnet18"), [], measuring._find_what_is_read
    monkeypatch.setattr(measuring, "_find_what_is_read", lambda *given: counts.append(len(given[2])) or find(*given))
    among_all = measure(model.network, noise(model)).feature_map
    monkeypatch.setattr(measuring, "_MOST_CANDIDATE_VALUES", 500_000)
    assert measure(model.network, noise(model)).feature_map.name == among_all.name
    assert counts[1] < counts[0] / 3


@pytest.mark.parametrize(
    "name",
    [
        *("deit_tiny_distilled_patch16_224", "test_vit3", "levit_128s", "swin_tiny_patch4_window7_224", "cct_7_3x1"),
        *slow("vit_wee_patch16_reg1_gap_256", "cait_xxs24_224", "tnt_s_patch16_224", "halonet26t", "nest_tiny_jx"),
        *slow("crossvit_tiny_240", "pit_s_224", "caformer_s18", "t2t_vit_t_14", "cpvt_ti", "uniformer_s", "cvt_13"),
        *slow("deepvit_s", "refiner_s", "nest_t_cifar", "pslt_tiny", "duct_tiny", "set_tiny"),
    ],
)
def test_measuring_finds_the_written_geometry(name):
    model = load(name)
    written, structure = hear(model, noise(model))[0], known_structure(model.network)
    measured = MeasuredStructure(model.network, measure(model.network, noise(model)))
    for ours, theirs in zip(captured_from(measured, noise(model))[0], written, strict=True):
        assert torch.equal(ours.weights, theirs.weights)
        for part in ("queries", "keys"):
            assert getattr(ours.geometry, part).grid == getattr(theirs.geometry, part).grid
            assert np.array_equal(getattr(ours.geometry, part).cells, getattr(theirs.geometry, part).cells)
        assert np.array_equal(ours.geometry.allowed, theirs.geometry.allowed)
        # Refiner's head reads the patches too, and a measured read-out is then their mean.
        patches = theirs.geometry.queries.placed
        readout = patches / patches.sum() if name == "refiner_s" else theirs.geometry.readout
        assert np.allclose(ours.geometry.readout, readout)
    assert bool(measured.why_no_rollout) == bool(structure.why_no_rollout)
    # Each layer of PSLT does read the one before it. That it takes only a third of the channels is not measured.
    # TNT's inner layers read each other, and never the outer layer before them.
    assert bool(measured.why_no_chain) == (name in ("crossvit_tiny_240", "tnt_s_patch16_224"))


def test_a_vit_inside_a_users_module_gets_the_maps_of_its_written_geometry(tiny):
    written = tiny()
    inner = classifier_model(written)
    wrapped = public(replace(inner, network=nn.Sequential(inner.network)))
    for method in METHODS.keys() - {"occlusion"}:
        ours, theirs = (model.explain(PHOTO, method, hide_sinks=False) for model in (wrapped, written))
        assert ours.title == f"{theirs.title} · geometry measured"
        assert np.array_equal(ours.values, theirs.values), method


def from_timm(name, **options):
    return lambda: timm.create_model(name, num_classes=5, **options)


SMALL = {"img_size": WIDE, "depths": (2, 2, 2, 1)}
UNWRITTEN = {
    "dinov3": from_timm("vit_small_patch16_dinov3", img_size=WIDE, depth=2),
    "eva02": from_timm("eva02_tiny_patch14_224", img_size=WIDE, patch_size=16, depth=2),
    "beit": from_timm("beit_base_patch16_224", img_size=WIDE, depth=2, embed_dim=48),
    "swinv2": from_timm("swinv2_tiny_window8_256", **SMALL, embed_dim=24, window_size=4),
    "maxvit": from_timm("maxvit_pico_rw_256", img_size=WIDE, depths=(1, 1, 1, 1)),
    "pvtv2": from_timm("pvt_v2_b0"),
    "mobilevit": from_timm("mobilevit_xxs"),
    "hiera": from_timm("hiera_tiny_224", img_size=WIDE, embed_dim=16, stages=(1, 2, 2, 1)),
    "torchvision's swin": lambda: torchvision.models.SwinTransformer([4, 4], 12, [2, 2], [2, 4], [7, 7], num_classes=5),
}


@pytest.mark.parametrize("name", UNWRITTEN)
def test_a_spot_changes_the_tokens_that_measuring_puts_there(name):
    model = model_of(UNWRITTEN[name](), WIDE)
    structure = summary_of(model).structure
    for layer in model.network.modules():
        if isinstance(layer, nn.Conv2d) and layer.kernel_size == (3, 3):  # or dozens of them would blur the spot
            layer.weight.data *= torch.tensor([[0.1, 0.1, 0.1], [0.1, 3, 0.1], [0.1, 0.1, 0.1]])
    spot, plain = (0.835, 0.255), torch.randn(1, 3, *WIDE) / 10  # at a cell's corner, which a stride keeps
    changed, x, y = plain.clone(), round(spot[0] * WIDE[1]), round(spot[1] * WIDE[0])
    changed[0, 0, y - 3 : y + 3, x - 3 : x + 3] = 3

    def without_mixing(pixels):
        captured = []
        with torch.no_grad(), capturing(structure) as hooks:
            hooks.hook_attention(lambda layer: captured.append(layer) or 0 * layer.tensors.weights)
            model.network(pixels)
        return captured

    found = []
    for a, b in zip(without_mixing(plain), without_mixing(changed), strict=True):
        for tokens, part in ((a.geometry.queries, "queries"), (a.geometry.keys, "keys")):
            change = a.spec.arrange(getattr(b.tensors, part) - getattr(a.tensors, part)).square().sum(dim=(1, 3))
            found.append((spot, tokens, change.numpy() * tokens.placed))
    assert len(found) == 2 * len(structure.measurement.layers)
    assert misses(found) == []
    assert misses([(spot, transposed(tokens), change) for spot, tokens, change in found])
    assert misses([(spot, replace(tokens, cells=tokens.cells[::-1, ::-1]), change) for spot, tokens, change in found])
    assert len(abilities_of(model).offered) == len(METHODS)


def test_a_token_depends_on_exactly_the_keys_that_a_padded_shifted_window_allows():
    network = UNWRITTEN["torchvision's swin"]().eval()
    geometry = measure(network, torch.randn(1, 3, 64, 96)).layers[1].geometry
    x = torch.randn(1, 16, 24, 12, requires_grad=True)
    output = network.features[1][1](x)
    for row, column in ((0, 9), (15, 23), (1, 1), (8, 12)):
        (gradient,) = torch.autograd.grad(output[0, row, column].square().sum(), x, retain_graph=True)
        reach = geometry.reach(geometry.queries.at(((column + 0.5) / 24, (row + 0.5) / 16)).astype(np.float32))
        assert np.array_equal((gradient[0].abs().sum(dim=-1) > 1e-20).numpy(), reach)


@pytest.mark.parametrize(
    "spelling", ["sdpa", "matmul", "einsum", "bmm", "values first", "keys first", "nn.MultiheadAttention"]
)
def test_each_spelling_of_attention_shows_the_networks_own_matrix(spelling):
    body = nn.Sequential(own.MultiheadBlock(), own.MultiheadBlock()) if "." in spelling else own.Branches(spelling)
    model = public(model_of(own.Transformer(body)))
    probabilities = model.predict(PHOTO)[0]
    matrix = [module.last for module in body.modules() if hasattr(module, "last")][1].numpy()
    hovered = model.explain(PHOTO, head=1, query=(37, 12), hide_sinks=False)  # row 1, column 4
    assert hovered.values == pytest.approx(matrix[1, 1 + 6 + 4, 1:].reshape(own.GRID), abs=1e-5)
    assert hovered.title.endswith("layer 1, head 1 · geometry measured")
    read_out = model.explain(PHOTO, "attention", hide_sinks=False)
    assert read_out.values.ravel() == pytest.approx(matrix[:, 0, 1:].mean(axis=0), abs=1e-5)
    assert Analysis(model_of(model.network), PHOTO).forward_result.probabilities == pytest.approx(probabilities, 1e-4)


@pytest.mark.parametrize(
    ("before", "after", "read"), [(1, 0, 0), (0, 1, -1), (1, 3, 0), (3, 0, 2), (2, 2, None), (0, 0, None), (0, 0, -1)]
)
def test_the_read_out_and_rollout_follow_what_the_head_reads(before, after, read):
    network = own.Transformer(own.Branches("matmul"), before, after, read)
    nn.init.zeros_(network.head.weight)  # as torchvision's ViT starts
    model = public(model_of(network))
    model.predict(PHOTO)
    first, second = (attention.last.mean(dim=0).numpy() for attention in network.body.attentions)
    patches, identity = slice(before, before + 24), np.eye(len(first))
    for method, matrix in (("attention", second), ("rollout", (second + identity) @ (first + identity) / 4)):
        row = matrix[patches].mean(axis=0) if read is None else matrix[read]
        assert model.explain(PHOTO, method, hide_sinks=False).values.ravel() == pytest.approx(row[patches], abs=1e-5)


def torchvisions_vit():
    network = torchvision.models.VisionTransformer(32, 8, 2, 2, 16, 32, num_classes=5)
    nn.init.normal_(network.heads.head.weight)
    return network


@pytest.mark.parametrize(
    ("build", "size"),
    [
        (lambda: own.Transformer(own.Encoder()), own.SIZE),
        (lambda: own.Transformer(own.Encoder(batch_first=False, norm_first=True), 0, 1, -1), own.SIZE),
        (lambda: own.Transformer(own.Branches("einsum")).requires_grad_(False), own.SIZE),
        (torchvisions_vit, (32, 32)),
    ],
    ids=["encoder", "sequence first", "frozen branches", "torchvision"],
)
def test_every_method_and_view_works_and_leaves_the_network_as_it_was(build, size):
    inner = model_of(build(), size)
    model, untouched = public(inner), copy.deepcopy(inner.network)
    probabilities, generator = model.predict(PHOTO)[0], torch.get_rng_state()
    for method in METHODS.keys() - {"occlusion"}:
        maps = [model.explain(PHOTO, method, target).values for target in range(5)]
        assert maps[0].shape == (size[0] // 8, size[1] // 8)
        assert np.ptp(maps) > 0, method
    analysis = Analysis(inner, PHOTO)
    assert analysis.forward_result.probabilities == pytest.approx(probabilities, abs=1e-5)
    assert len(finish(measure_depth(analysis)).colours) == 2
    assert trace_head(analysis, 1, 1).queries.shape[:2] == (1, 1 + size[0] * size[1] // 64)
    assert np.abs(predict_if(analysis, (), {(0, 1)}) - probabilities).max() > 1e-5
    assert torch.equal(generator, torch.get_rng_state())
    for ours, theirs in zip(inner.network.parameters(), untouched.parameters(), strict=True):
        assert torch.equal(ours, theirs)
        assert (ours.grad, ours.requires_grad) == (None, theirs.requires_grad)
    assert not any(module._forward_hooks or module._forward_pre_hooks for module in inner.network.modules())


def test_tokens_in_columns_are_put_back_in_their_places():
    network = own.Transformer(own.Branches("sdpa"), order=lambda x: x.mT.flatten(2).mT)
    cells = measure(network.eval(), torch.randn(1, 3, *own.SIZE)).layers[0].geometry.keys.cells
    assert cells[0, 1:].tolist() == np.arange(24).reshape(own.GRID).T.ravel().tolist()


@pytest.mark.parametrize(
    "order",
    [
        lambda x: x.flatten(2).mT[:, x[0, 0].flatten().argsort()],
        lambda x: x.flatten(2).mT[:, torch.rand(24).argsort()],
        lambda x: x.flatten(2).mT[:, 1:],
        lambda x: x.flatten(2)[..., : own.WIDTH],
    ],
    ids=["sorted by content", "shuffled", "a cell is missing", "channels as tokens"],
)
def test_tokens_that_form_no_fixed_grid_get_no_attention_map(order):
    model = public(model_of(own.Transformer(own.Branches("sdpa"), order=order)))
    with pytest.raises(VitscopeError, match="no guessed map"):
        model.explain(PHOTO, "attention")
    assert model.explain(PHOTO).method == "grad-cam"


def test_layers_after_a_pruning_are_left_out_and_the_title_says_so():
    class Pruning(own.Branches):
        def forward(self, x):
            x = x + self.attentions[0](x)
            x = torch.cat([x[:, :1], x[:, x[0, :, 0] > 0]], dim=1)
            return x + self.attentions[1](x)

    model = vitscope.load(own.Transformer(Pruning("sdpa")), size=own.SIZE, device="cpu")
    assert model.explain(PHOTO, "attention").title.endswith("layer 0, all heads · geometry measured for 1 of 2 layers")
    with pytest.raises(VitscopeError, match="gaps"):
        model.explain(PHOTO, "rollout")


def test_linear_attention_is_not_taken_for_queries_that_read_the_patches():
    class Factorised(own.Attention):
        def forward(self, x):
            q, k, v = self.qkv(self.norm(x)).unflatten(-1, (3, own.HEADS, -1)).permute(2, 0, 3, 1, 4)
            return self.out((q @ (k.softmax(dim=2).mT @ v)).transpose(1, 2).flatten(2))

    body = own.Branches(None)
    body.attentions = nn.ModuleList([Factorised(None), Factorised(None)])
    layers = measure(own.Transformer(body, 0, 0, None), torch.randn(1, 3, *own.SIZE)).layers
    assert [layer.geometry for layer in layers] == [None, None]


def test_the_cells_that_a_network_crops_away_stay_empty():
    rows, columns = np.mgrid[19:48:8, 19:48:8]
    tokens = tokens_on_grid((rows * 64 + columns + 1).reshape(1, -1), (64, 64))
    assert np.array_equal(tokens.on_grid(np.ones((1, 16))), np.pad(np.ones((4, 4)), 2))


def test_a_plain_convnet_gets_grad_cam_on_its_last_convolution():
    inner = model_of(own.ConvNet())
    network, found = inner.network, public(inner).explain(PHOTO, target=2)
    features = network.second(network.first(Analysis(inner, PHOTO).pixels).relu())
    (gradient,) = torch.autograd.grad(network.head(features.relu().flatten(1))[0, 2], features)
    expected = (gradient.mean(dim=(2, 3), keepdim=True) * features).sum(dim=1).relu()[0].detach().numpy()
    assert expected.any()
    assert found.values == pytest.approx(expected, abs=1e-6)


def test_the_weights_do_not_change_the_answer(home):
    stored = []
    for gain in (0, 1, 30):
        network = UNWRITTEN["swinv2"]()
        for parameter in network.parameters():
            parameter.data = gain * torch.randn_like(parameter) / 30
        summary_of(model_of(network, WIDE))
        (path,) = geometry_folder().iterdir()
        stored.append(path.read_bytes())
        path.unlink()
    assert stored[0] == stored[1] == stored[2]


@pytest.fixture
def measured(monkeypatch):
    """It lists the networks that have been measured."""
    networks = []
    monkeypatch.setattr(summary, "measure", lambda network, x: networks.append(network) or measure(network, x))
    return networks


def test_a_measurement_is_made_once_and_only_for_a_map(measured):
    network = UNWRITTEN["beit"]()
    model = public(model_of(network, WIDE))
    model.predict(PHOTO)
    assert not measured
    first = model.explain(PHOTO, "rollout").values
    assert np.array_equal(public(model_of(copy.deepcopy(network), WIDE)).explain(PHOTO, "rollout").values, first)
    assert len(measured) == 1
    next(geometry_folder().iterdir()).write_text('{"format_version": 1, "layers": [{')
    assert np.array_equal(public(model_of(network, WIDE)).explain(PHOTO, "rollout").values, first)
    assert len(measured) == 2


def test_a_network_that_has_been_changed_is_measured_again():
    model = model_of(UNWRITTEN["beit"](), WIDE)
    assert np.count_nonzero(summary_of(model).structure.measurement.layers[0].geometry.readout) == 96
    model.network.global_pool = "token"
    del model.network.blocks[0]
    (layer,) = summary_of(model).structure.measurement.layers
    assert np.count_nonzero(layer.geometry.readout) == 1


def test_a_users_own_code_is_remembered_in_memory_only(measured):
    model = public(model_of(own.Transformer(own.Encoder())))
    for method in ("attention", "grad-cam"):
        model.explain(PHOTO, method)
    assert len(measured) == 1
    assert not geometry_folder().exists()


def test_a_network_that_runs_differently_for_another_image_is_refused():
    class Moody(own.Branches):
        halves = 0

        def forward(self, x):
            return super().forward(x[:, : 13 if self.halves else None])

    model = model_of(own.Transformer(Moody("sdpa")))
    summary_of(model)
    model.network.body.halves = 1
    with pytest.raises(VitscopeError, match="ran differently"):
        public(model).explain(PHOTO, "attention")
