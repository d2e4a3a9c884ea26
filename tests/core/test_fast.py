from collections import Counter
from dataclasses import replace

import numpy as np
import onnx
import psutil
import pytest
import torch
from onnxruntime.quantization import quantize_dynamic

from support.datasets import colour_files, opened, ranked_files, write_tree
from support.files import DATA, SAMPLES, needs_data
from support.models import loaded, real_loaded, real_model, untrained_loaded
from vitscope import workflows
from vitscope.catalog.request import ModelRequest
from vitscope.inference import conversion, kinds
from vitscope.inference.agreement import alike_features, cosines
from vitscope.inference.engine import TorchEngine
from vitscope.inference.int8_products import quantise_products
from vitscope.inference.opening import open_engine
from vitscope.inference.samples import bundled_examples, dataset_sample, file_sample
from vitscope.inference.speed import Speed
from vitscope.inference.trials import EngineBuilder
from vitscope.models.onnx_models import open_session
from vitscope.models.preprocessing import normalise
from vitscope.progress import finish
from vitscope.tasks.classification.predictions import same_top_class
from vitscope.tasks.registry import task_named
from vitscope.workflows.options import IndexOptions, TrainOptions

PHOTOS = sorted(SAMPLES.glob("*.jpg"))
INT8, FP32 = "ONNX Runtime int8", "ONNX Runtime fp32"


@pytest.fixture
def data(tiny, tmp_path):
    return write_tree(tmp_path / "data", ranked_files(tiny()))


@pytest.fixture
def model(tiny):
    return loaded()


def preparing(model, paths=PHOTOS, images=None):
    sample = replace(file_sample(paths), population=images or len(paths))
    return open_engine(model, Speed(fast=True, only_if_it_pays=images is not None), sample, same_top_class)


def prepared(model, paths=PHOTOS, images=None):
    return finish(preparing(model, paths, images))


def spoil(monkeypatch, precision, change):
    run = kinds.OnnxEngine.run

    def spoilt(engine, pixels):
        logits, features = run(engine, pixels)
        return change(logits) if precision in engine.name else logits, features

    monkeypatch.setattr(kinds.OnnxEngine, "run", spoilt)


@pytest.mark.parametrize(("name", "merge"), [("vit", 0), ("cnn", 0), ("backbone", 3)])
def test_every_engine_gives_what_torch_gives(tiny, no_child, tmp_path, name, merge):
    model = loaded(name)
    builder = EngineBuilder(model, merge, str(tmp_path))
    exact = TorchEngine(model, merge=merge).run(builder.examples[:3])
    for kind in {*kinds.kinds_for(model.device), kinds.EngineKind("torch", "bf16")}:
        for found, expected in zip(finish(builder.open(kind)).run(builder.examples[:3]), exact, strict=True):
            assert found.dtype == np.float32
            assert cosines(found, expected).min() > (0.999999 if kind.precision == "fp32" else 0.98)


@pytest.mark.slow
def test_fast_is_prepared_in_a_child_and_the_result_names_its_engine(cli, data):
    exact = cli("evaluate", data, "-m", "vit", "--json").json
    result = cli("evaluate", data, "-m", "vit", "--fast", "--fresh", "--json")
    assert exact["engine"] == "torch fp32"
    assert f"Fast uses {result.json['engine']}" in result.err
    assert result.json["top1"] == pytest.approx(exact["top1"], abs=0.04)
    assert not psutil.Process().children()


def test_the_choice_is_kept_for_the_same_weights_and_images(tiny, model, quickest, no_child):
    quickest(FP32)
    assert prepared(model).name == FP32
    assert prepared(loaded()).name == FP32
    assert len(no_child) == 1
    prepared(model, PHOTOS[:2])
    changed = loaded()
    changed.network.head.bias.data += 1
    pixels = normalise(bundled_examples(model.preprocessing, 1), model.preprocessing)
    assert prepared(changed).run(pixels)[0] == pytest.approx(prepared(model).run(pixels)[0] + 1, abs=1e-3)
    assert len(no_child) == 3


@pytest.fixture
def images_run(monkeypatch):
    """Count the images that each engine has run, apart from the blank one that loads it."""
    counts = Counter()
    for engine in (TorchEngine, kinds.OnnxEngine):

        def counted(self, pixels, run=engine.run):
            counts[self.name] += len(pixels) * bool(pixels.any())
            return run(self, pixels)

        monkeypatch.setattr(engine, "run", counted)
    return counts


def test_a_second_check_runs_only_the_images_that_are_new(model, quickest, images_run):
    quickest(FP32)
    prepared(model, PHOTOS[:3])
    assert "100.0% of 4 of these images" in prepared(model).notes[-1]
    assert images_run == {"torch fp32": 4, FP32: 4}


def test_a_check_and_a_job_reuse_each_other_s_outputs(cli, data, quickest, images_run):
    quickest(FP32)
    first, second = (cli("evaluate", data, "-m", "vit", "--json", *flags).json for flags in ([], ["--fast"]))
    count = len(opened(data))
    assert images_run == {"torch fp32": count, FP32: count}
    afresh = cli("evaluate", data, "-m", "vit", "--json", "--fast", "--fresh").json
    assert images_run[FP32] == 2 * count
    assert first["top1"] == second["top1"] == afresh["top1"] < 1


@pytest.mark.parametrize("narrow", [False, True])
def test_int8_products_give_what_onnx_runtime_s_quantiser_gives(model, no_child, tmp_path, narrow):
    graph = conversion.to_onnx(model)
    pixels = normalise(bundled_examples(model.preprocessing, 1), model.preprocessing)
    quantise_products(graph, tmp_path / "ours.onnx", pixels[:0], narrow=narrow)
    del graph.graph.value_info[:]
    for node in (node for node in graph.graph.node if node.op_type == "Gelu"):
        node.CopyFrom(onnx.helper.make_node("Gelu", node.input, node.output, approximate="tanh"))
    quantize_dynamic(graph, tmp_path / "theirs.onnx", ["MatMul"], per_channel=True, reduce_range=narrow)
    onnx.checker.check_model(tmp_path / "ours.onnx", full_check=True)
    ours, theirs = (
        open_session((tmp_path / f"{name}.onnx").read_bytes(), 1).run(None, {"pixels": pixels})[0]
        for name in ("ours", "theirs")
    )
    assert np.abs(ours - theirs).max() < 0.1 * np.abs(theirs - TorchEngine(model).run(pixels)[0]).max()


def test_a_loud_token_does_not_drown_the_others_in_int8(tmp_path):
    rng = np.random.default_rng(0)
    tokens, weight = rng.normal(size=(1, 20, 16)).astype(np.float32), rng.normal(size=(16, 8)).astype(np.float32)
    tokens[0, 0] *= 200
    tokens[0, 1] = 0
    graph = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["" : 20]>
        product (float[1, 20, 16] pixels) => (float[1, 20, 8] logits) { x = Identity(pixels) logits = MatMul(x, w) }""")
    graph.graph.initializer.append(onnx.numpy_helper.from_array(weight, "w"))

    def error(examples):
        quantise_products(graph, tmp_path / "int8.onnx", examples, narrow=True)
        (found,) = open_session((tmp_path / "int8.onnx").read_bytes(), 1).run(None, {"pixels": tokens})
        return np.abs(found - tokens @ weight)[0, 1:].mean()

    assert error(tokens) < 0.1 < 1 < error(tokens[:0])


def test_a_quicker_engine_that_disagrees_is_passed_over(model, quickest, monkeypatch):
    quickest(INT8, FP32)
    spoil(monkeypatch, "int8", np.negative)
    engine = prepared(model)
    assert engine.name == FP32
    assert "int8 agrees with fp32 on only 0.0% of 4 images" in engine.notes[0]


def test_no_graph_by_token_is_built_where_float32_is_as_quick_as_int8(model, quickest, monkeypatch, home):
    quickest(INT8, FP32)
    monkeypatch.setattr("vitscope.inference.trials._CLEAR_WIN", 0)  # so float32 is timed too
    monkeypatch.setattr("vitscope.inference.trials._LEAST_GAIN", 0.4)  # int8 takes half of float32's time
    spoil(monkeypatch, "int8", np.negative)
    assert prepared(model).name == FP32
    assert [path.name for path in home.rglob("*int8*.onnx")] == ["onnx-int8.onnx"]


def test_int8_that_disagrees_is_tried_again_with_a_range_for_each_token(model, quickest, monkeypatch):
    quickest(INT8, FP32)
    run = kinds.OnnxEngine.run
    monkeypatch.setattr(
        kinds.OnnxEngine, "run", lambda self, x: tuple(-each if self.name == INT8 else each for each in run(self, x))
    )
    sample = file_sample(PHOTOS)
    assert finish(open_engine(model, Speed(fast=True), sample)).name == f"{INT8} by token"


@pytest.mark.parametrize("damage", [b"", b"\0" * 500])
def test_a_damaged_cache_is_rebuilt(model, quickest, no_child, home, damage):
    quickest(FP32)
    prepared(model)
    for count, pattern in enumerate(("*fp32.onnx", "verdict*", "*"), 2):
        for path in (home / "engines").glob(f"*/{pattern}"):
            content = path.read_bytes()
            path.write_bytes(content[: len(content) // 2] + damage + content[len(content) // 2 + 500 :] * bool(damage))
        assert prepared(model).name == FP32
        assert len(no_child) == count


def test_a_model_that_cannot_be_converted_stays_in_torch(model, quickest, monkeypatch):
    quickest(INT8)
    monkeypatch.setattr(conversion, "to_onnx", lambda *_, **__: 1 / 0)
    engine = prepared(model)
    assert engine.name == "torch fp32"
    assert "onnx-int8 cannot be used (ZeroDivisionError" in " ".join(engine.notes)


@pytest.mark.parametrize("fault", [lambda logits: logits * np.nan, lambda logits: logits[5000]])
def test_an_engine_that_fails_midway_gives_way_to_torch(cli, data, quickest, monkeypatch, fault):
    quickest(FP32)
    exact = cli("evaluate", data, "-m", "vit", "--json").json
    assert cli("evaluate", data, "-m", "vit", "--fast", "--json").json["engine"] == FP32
    assert cli("classify", data, "-m", "vit", "--fast", "--json").json[0]["engine"] == FP32
    spoil(monkeypatch, "fp32", lambda logits: fault(logits) if len(logits) > 1 else logits)
    result = cli("evaluate", data, "-m", "vit", "--fast", "--fresh", "--json")
    assert result.status == 0
    assert result.json["engine"] == "torch fp32"
    assert result.json["top1"] == exact["top1"]
    assert f"{FP32} failed" in result.err
    result = cli("classify", data, "-m", "vit", "--fast", "--json")
    assert {row["engine"] for row in result.json} == {"torch fp32"}
    assert f"{FP32} failed" in result.err


def test_a_small_job_skips_the_preparation_only_if_its_size_is_given(model, quickest, no_child):
    quickest(FP32)
    assert "too small" in prepared(model, images=4).notes[0]
    assert not no_child
    assert prepared(model, images=10**9).name == FP32
    assert prepared(model, images=4).name == FP32


def test_a_cancel_ends_the_child(model, home):
    work = preparing(model)
    while not psutil.Process().children():
        next(work)
    work.close()
    assert not psutil.Process().children()
    assert not list(home.glob("engines/*/verdict*"))


def test_quick_mode_checks_the_features_and_names_the_engine(cli, tiny, quickest, monkeypatch, tmp_path):
    quickest(FP32)
    spoil(monkeypatch, "fp32", np.negative)  # the old classifier's outputs do not matter
    data = write_tree(tmp_path / "colours", colour_files())
    result = cli("train", data, "-m", "vit", "--fast", "--out", tmp_path / "run", "--json")
    assert result.json["top1"] == 1
    assert FP32 in (tmp_path / "run" / "run.json").read_text()


def test_the_windows_quick_mode_and_index_skip_a_preparation_that_would_not_repay(tiny, no_child, tmp_path):
    data = opened(write_tree(tmp_path / "colours", colour_files()))
    indexed = finish(workflows.run(IndexOptions(ModelRequest("vit"), data, fast=True, only_if_it_pays=True)))
    run = finish(workflows.run(TrainOptions(data.request, "vit", settings={"fast": True}, only_if_it_pays=True)))
    assert (indexed.engine.name, run.record.result.engine, no_child) == ("torch fp32", "torch fp32", [])


def test_agreement_counts_top_classes_or_alike_features():
    exact, found = np.array([[1.0, 0], [1, 0.99]]), np.array([[1.0, 0.9], [0.99, 1]])
    assert same_top_class(found[:1], exact[:1]) == alike_features(found[1:], exact[1:]) == 1
    assert same_top_class(found[1:], exact[1:]) == alike_features(found[:1], exact[:1]) == 0


def test_benchmark_times_each_engine(cli, tiny, no_child):
    rows = cli("benchmark", "-m", "vit", "--seconds", "0", "--json").json
    assert {"torch fp32", FP32, INT8} <= {row["engine"] for row in rows}
    for row in rows:
        assert 0 < row["latency_range"][0] <= row["latency_ms"] <= row["latency_range"][1]
    assert "Images/s" in cli("benchmark", "-m", "vit", "--seconds", "0", "--engine", "torch-fp32").out
    refusal = cli("benchmark", "-m", "vit", "--engine", "turbo")
    assert refusal.status == 2
    assert "onnx-int8" in refusal.err


@pytest.mark.slow
@needs_data
def test_int8_costs_resnet_50_under_a_point(cli, quickest):
    quickest(INT8)
    real_model("resnet50")
    result = cli("evaluate", DATA / "imagenet_val.zip", "-m", "resnet50", "--fast", "--json")
    cli.tell(result.json["top1"], result.err)
    assert result.json["engine"] == INT8
    assert result.json["top1"] == pytest.approx(601 / 700, abs=0.01)


@pytest.mark.slow
@needs_data
@pytest.mark.parametrize(
    ("name", "data", "count"),
    [
        ("swin_tiny_patch4_window7_224", "imagenet_val.zip", 60),
        ("vit_small_patch14_dinov2", "flowers.zip", 40),
        ("siglip_base_patch16_224", "flowers.zip", 30),
        pytest.param(
            "detr_resnet50", "coco.zip", 10, marks=pytest.mark.xfail(reason="int8 moves its boxes, so Fast refuses it")
        ),
    ],
)
def test_int8_is_close_enough_for_other_kinds_of_model(cli, quickest, name, data, count):
    quickest(INT8)
    model, dataset = real_loaded(name), opened(DATA / data)
    sample = dataset_sample(dataset, np.linspace(0, len(dataset) - 1, count).astype(int))
    engine = finish(open_engine(model, Speed(fast=True), sample, task_named(model.entry.task).agreement(model)))
    cli.tell(*engine.notes)
    assert engine.name.startswith(INT8)


@pytest.mark.gpu
@pytest.mark.parametrize("merge", [0, 8])
def test_the_engines_of_a_gpu_agree_with_the_cpu(tmp_path, merge):
    from vitscope.inference.devices import choose_device

    model = untrained_loaded("deit_tiny_patch16_224")
    pixels = np.random.default_rng(0).normal(size=(3, 3, 224, 224)).astype(np.float32)
    exact = TorchEngine(model, merge=merge).run(pixels)[0]
    model.network.to(choose_device())
    assert model.device != torch.device("cpu")
    for kind in (kind for kind in kinds.kinds_for(model.device) if kind.runtime != "onnx"):
        engine = kind.open(model, merge, tmp_path)
        found = np.concatenate([engine.run(image[None])[0] for image in pixels])
        assert cosines(found, exact).min() > 0.99
        assert cosines(engine.run(pixels)[0], exact).min() > 0.99
