import copy
import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression

from support.datasets import colour_files, encoded, opened, picture, write_tree, write_zip
from support.models import family_sweep, loaded
from support.training import setup
from vitscope.catalog.request import ModelRequest
from vitscope.data.check import check_dataset
from vitscope.data.dataset import DataRequest
from vitscope.errors import DatasetError, UsageError, VitscopeError
from vitscope.inference.engine import TorchEngine
from vitscope.models.blueprint import resolve
from vitscope.progress import finish
from vitscope.tasks.classification import probe
from vitscope.tasks.classification.objective import CrossEntropy, classification_loss
from vitscope.tasks.classification.splits import make_splits
from vitscope.training import precision
from vitscope.training.augment import augment, sample_draws
from vitscope.training.initial_model import as_backbone, build_trainable_model, with_input_size, with_linear_head
from vitscope.training.losses import with_distillation
from vitscope.training.muon import Muon, hidden_matrices
from vitscope.training.optimiser import allocate_moments, new_optimiser
from vitscope.training.recipes import Augmentation, Recipe, choose_recipe, rate_factor
from vitscope.training.run_format import RECIPE
from vitscope.training.settings import TrainSettings
from vitscope.training.step_runner import StepRunner, Teacher

CPU = torch.device("cpu")
EVERYTHING = Augmentation(True, 0.08, jitter=0.3, rand_augment=True, mixup=0.8, cutmix=1.0, erasing=0.25)


def test_the_distillation_losses_of_worked_cases():
    own = classification_loss(torch.tensor([[math.log(3), 0]]), torch.tensor([[1.0, 0]]), 0.1)
    assert float(own) == pytest.approx(-0.95 * math.log(3 / 4) - 0.05 * math.log(1 / 4))
    student, teacher = torch.tensor([[3 * math.log(2), 0]]), torch.tensor([[0, 3 * math.log(4)]])
    # The teacher's class has 1/9 under the student. At a temperature of 3, they give (2/3, 1/3) and (1/5, 4/5).
    assert float(with_distillation(own, student, teacher, "hard")) == pytest.approx(
        0.5 * float(own) + 0.5 * math.log(9)
    )
    divergence = 0.2 * math.log(0.2 / (2 / 3)) + 0.8 * math.log(0.8 / (1 / 3))
    assert float(with_distillation(own, student, teacher, "soft")) == pytest.approx(0.9 * float(own) + 0.9 * divergence)


def splits(root, files, **options):
    dataset = opened(write_zip(root / "data.zip", files))
    return dataset, make_splits(
        dataset, finish(check_dataset(dataset)), **{"seed": 0, "may_cross_validate": False, **options}
    )


def test_the_held_out_split_is_seeded_and_stratified_and_keeps_copies_together(tmp_path):
    files = {
        f"{name}/{at}-{copy}.png": encoded(picture(seed + at, size=(4, 4)))
        for name, seed, count in (("a", 0, 40), ("b", 100, 10))
        for at in range(count)
        for copy in "xy"
    }
    dataset, found = splits(tmp_path, files)
    assert found.split == "held-out"
    assert np.bincount(found.targets[found.val]).tolist() == [16, 4]
    assert not {dataset.names[at][:-6] for at in found.train} & {dataset.names[at][:-6] for at in found.val}
    assert [np.array_equal(splits(tmp_path, files, seed=seed)[1].val, found.val) for seed in (0, 1)] == [True, False]
    assert found.class_weights[1] == pytest.approx(4 * found.class_weights[0])
    assert "unbalanced" in " ".join(found.notes)
    folded = splits(tmp_path, files, may_cross_validate=True)[1]
    assert folded.split == "cross-validation"
    assert len(folded.train) == 100
    assert np.bincount(folded.folds).tolist() == [20] * 5
    assert np.array_equal(folded.folds[::2], folded.folds[1::2])


def test_the_test_split_is_only_reported_on(tmp_path):
    files = colour_files({"train": 10, "test": 2})
    files["train/red/copy.png"] = next(content for name, content in files.items() if name.startswith("test/red"))
    dataset, found = splits(tmp_path, files)
    assert found.split == "test"
    assert len(found.train) == 24
    assert len(found.val) == 6
    assert len(found.test) == 6
    assert all(
        dataset.names[at].startswith("train") and "copy" not in dataset.names[at] for at in [*found.train, *found.val]
    )
    assert all(words in " ".join(found.notes) for words in ("also occur", "under 10 images"))


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (["1.png", "2.png"], "no labels"),
        (["train/a/1.png", "train/a/2.png"], "at least two classes"),
        (["val/a/1.png", "test/b/1.png"], "no train split"),
        (["train/a/1.png", "train/b/1.png", "val/c/1.png"], "'c' has images in val or test, and none to train on"),
        (["a/1.png", "b/1.png"], "none can be held out"),
    ],
)
def test_data_that_cannot_be_trained_on(tmp_path, names, cause):
    with pytest.raises(DatasetError, match=cause):
        splits(tmp_path, names)


def batch(count=8, seed=0):
    generator = torch.Generator().manual_seed(seed)
    return torch.randint(256, (count, 3, 16, 16), generator=generator, dtype=torch.uint8), torch.eye(count)


@given(st.integers(0, 10**6))
def test_an_image_is_augmented_the_same_however_the_batch_is_divided(seed):
    (pixels, targets), draws = batch(), sample_draws(8, EVERYTHING, np.random.default_rng(seed))
    whole, half = augment(pixels, targets, draws, EVERYTHING), augment(pixels[4:], targets[4:], draws[4:], EVERYTHING)
    assert all(torch.allclose(one[4:], other, atol=1e-5) for one, other in zip(whole, half, strict=True))
    assert whole[0].min() >= 0
    assert whole[0].max() <= 1 + 1e-6
    assert whole[1].sum(dim=1) == pytest.approx(1)


def test_mixed_targets_follow_the_pixels():
    pixels, settings = (
        torch.tensor([255, 0] * 8, dtype=torch.uint8).view(-1, 1, 1, 1).expand(-1, 3, 16, 16),
        Augmentation(mixup=0.8, cutmix=1.0),
    )
    images, targets = augment(
        pixels, torch.eye(2).repeat(8, 1), sample_draws(16, settings, np.random.default_rng(0)), settings
    )
    assert images.mean((1, 2, 3)).numpy() == pytest.approx(targets[:, 0].numpy(), abs=1e-6)
    assert ((targets[:, 0] > 0.05) & (targets[:, 0] < 0.95)).sum() > 4


def test_flips_and_shifts_move_whole_pixels():
    (pixels, targets), settings = batch(16), Augmentation(flips=True, shift=2)
    images, _ = augment(pixels, targets, sample_draws(16, settings, np.random.default_rng(0)), settings)
    found = set()
    for before, after in zip(pixels / 255, images, strict=True):
        windows = {
            (flip, y, x): (before.flip(2) if flip else before)[:, y : y + 12, x : x + 12]
            for flip in (0, 1)
            for y in range(5)
            for x in range(5)
        }
        found.add(
            next(key for key, window in windows.items() if torch.allclose(window, after[:, 2:14, 2:14], atol=1e-4))
        )
    assert {flip for flip, _, _ in found} == {0, 1}
    assert len(found) > 8


@pytest.mark.parametrize("mode", ["finetune", "scratch"])
def test_the_defaults_for_a_user_s_data_never_hide_or_mirror_an_edge(mode):
    settings = TrainSettings(DataRequest("x"), ModelRequest("x"), mode)
    recipe = choose_recipe(settings, images=400, known_photos=False, size=224, params=10**7, has_batch_norm=False)
    pixels = torch.zeros(64, 3, 64, 64, dtype=torch.uint8)
    pixels[:, 0, :4, :4] = 255
    images, _ = augment(
        pixels,
        torch.ones(64, 1),
        sample_draws(64, recipe.augmentation, np.random.default_rng(0)),
        replace(recipe.augmentation, mixup=0),
    )
    assert (images[:, 0] - images[:, 1])[:, :16, :16].sum((1, 2)).min() > 4


def test_deit_s_recipe_at_imagenet_s_scale():
    settings = TrainSettings(DataRequest("x"), ModelRequest("x"), "scratch", batch_size=1024)
    recipe = choose_recipe(
        settings, images=1_281_167, known_photos=True, size=224, params=22 * 10**6, has_batch_norm=False
    )
    assert recipe == Recipe(300, 1024, 1e-3, 5 / 300, replace(EVERYTHING, jitter=0), drop_path=0.1, repeats=3)
    assert [rate_factor(step, 21, 0.1) for step in (0, 1, 11)] == pytest.approx([0.5, 1, 0.5])


def test_the_probe_is_logistic_regression(monkeypatch):
    monkeypatch.setattr(probe, "PENALTIES", (3.0,))
    rng = np.random.default_rng(0)
    targets = np.arange(90) % 3
    features = (5 + rng.normal(size=(3, 6))[targets] + rng.normal(size=(90, 6))).astype(np.float32)
    found = finish(
        probe.fit_probe(
            torch.from_numpy(features), torch.from_numpy(targets), torch.ones(3), np.arange(90) % 5, np.ones(90, bool)
        )
    )
    scaled = (features - features.mean(0)) / (features.std(0) + 0.1 * features.std(0).mean())
    expected = LogisticRegression(C=1 / 3).fit(scaled, targets).predict_proba(scaled)
    assert (torch.from_numpy(features) @ found.weight.T + found.bias).softmax(1).numpy() == pytest.approx(
        expected, abs=0.01
    )


def test_cross_validation_does_not_flatter_noise():
    features, targets = torch.randn(60, 200, generator=torch.Generator().manual_seed(0)), torch.arange(60) % 2
    found = finish(probe.fit_probe(features, targets, torch.ones(2), np.arange(60) // 2 % 5, np.ones(60, bool)))
    assert (found.held_out_logits.argmax(axis=1) == targets.numpy()).mean() < 0.7


def trainable(name, classes=("a", "b", "c"), **settings):
    start = finish(resolve(ModelRequest(name, "random")))
    return build_trainable_model(
        with_input_size(start, TrainSettings(DataRequest("x"), ModelRequest(name), "scratch", **settings)),
        classes,
        0,
        CPU,
    )


def step_runner(model, recipe=None, **options):
    recipe = recipe or Recipe(1, 8, 1e-3, 0.1, EVERYTHING, drop_path=0.5, layer_decay=0.8)
    return StepRunner(
        model,
        recipe,
        **{
            "steps": 10,
            "seed": 0,
            "precision": "fp32",
            "objective": CrossEntropy(np.arange(8) % 3, np.ones(3, np.float32), CPU),
            **options,
        },
    )


def step(stepping, number=0):
    shape = (stepping.rows.stop, *stepping.model.preprocessing.input_shape)
    pixels = torch.randint(256, shape, generator=torch.Generator().manual_seed(number), dtype=torch.uint8)
    return finish(stepping.step(number, pixels, stepping.objective.targets(np.arange(len(pixels)))))


def test_earlier_layers_learn_more_slowly(tiny):
    for model in (trainable("vit"), trainable("cct_7_3x2")):
        groups = new_optimiser(model, Recipe(1, 2, 1, 0, Augmentation(), layer_decay=0.5, head_rate=7)).param_groups
        of = {
            name: next(group for group in groups if any(each is parameter for each in group["params"]))
            for name, parameter in model.network.named_parameters()
        }
        scales = [
            of[name]["lr_scale"]
            for name in ("pos_embed", "blocks.0.attn.qkv.weight", "blocks.1.attn.qkv.weight", "head.weight")
        ]
        assert scales == [scales[0], 2 * scales[0], 4 * scales[0], 7]
        assert of["pos_embed"]["weight_decay"] == 0
        assert of["head.bias"]["weight_decay"] == 0
        assert of["head.weight"]["weight_decay"] == 0.05


@pytest.mark.parametrize("error", [torch.OutOfMemoryError(), RuntimeError("MPS backend out of memory")])
def test_out_of_memory_halves_the_batch_says_so_and_gives_the_same_step(tiny, error):
    roomy, cramped = step_runner(trainable("vit")), step_runner(trainable("vit"))

    def refuse(_, inputs):
        if len(inputs[0]) > 2:
            raise error

    cramped.model.network.register_forward_pre_hook(refuse)
    assert [step(cramped, number) for number in range(3)] == pytest.approx(
        [step(roomy, number) for number in range(3)], abs=1e-5
    )
    assert cramped.part == 2
    assert "2 images at a time" in cramped.notes[0]
    assert roomy.notes == []
    assert cramped.infer(torch.zeros(7, 3, 64, 64, dtype=torch.uint8)).shape == (7, 3)


def test_adamw_s_state_is_there_before_the_first_batch_and_is_what_adamw_would_make(tiny, monkeypatch):
    early, lazy, sizes = step_runner(trainable("cnn")), step_runner(trainable("cnn")), []
    early.model.network.register_forward_pre_hook(lambda *_: sizes.append(len(early.optimiser.state)))
    step(early)
    assert sizes == [len(list(early.model.network.parameters()))]
    monkeypatch.setattr("vitscope.training.step_runner.allocate_moments", lambda optimiser: None)
    step(lazy)
    torch.testing.assert_close(early.optimiser.state_dict()["state"], lazy.optimiser.state_dict()["state"])
    torch.testing.assert_close(early.model.network.state_dict(), lazy.model.network.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize(
    "where", ["torch.zeros_like", "torch.optim.AdamW.step", "vitscope.training.step_runner.augment"]
)
def test_out_of_memory_outside_the_network_is_a_message(tiny, monkeypatch, where):
    def refuse(*_, **__):
        raise torch.OutOfMemoryError

    stepping = step_runner(trainable("other-vit"))
    monkeypatch.setattr(where, refuse)
    with pytest.raises(VitscopeError, match="not enough memory for a step"):
        step(stepping)


def test_a_step_that_is_abandoned_changes_nothing(tiny):
    stepping = step_runner(trainable("cnn"))
    stepping.part, before = 2, {key: each.clone() for key, each in stepping.model.network.state_dict().items()}
    parts = stepping.step(
        0, torch.randint(256, (8, 3, 64, 64), dtype=torch.uint8), stepping.objective.targets(np.zeros(8, int))
    )
    next(parts)
    parts.close()
    assert all(torch.equal(each, before[key]) for key, each in stepping.model.network.state_dict().items())


@pytest.mark.parametrize("name", ["deit_tiny_distilled_patch16_224", "cpvt_ti"])
def test_the_teacher_teaches_the_distillation_token_s_head(name, tiny):
    teacher = loaded("cnn")
    teacher.network.fc.bias.data[7] = 1000
    stepping = step_runner(
        trainable(name, size=32), Recipe(1, 2, 1e-3, 0.1, Augmentation()), teacher=Teacher(teacher, [5, 6, 7], "hard")
    )
    step(stepping)  # the labels are 0 and 1, and the teacher says 2
    network = stepping.model.network
    assert int(network.head_dist.bias.grad.argmin()) == 2
    assert int(network.head.bias.grad.argmax()) == 2


def test_mixed_precision_is_used_only_where_it_is_native(monkeypatch):
    for native, expected in ((False, "fp32"), (True, "bf16")):
        monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda native=native: native)
        assert precision.choose_precision("auto", CPU) == expected


def test_bf16_gives_about_the_loss_of_fp32(tiny):
    assert step(step_runner(trainable("vit"), precision="bf16")) == pytest.approx(
        step(step_runner(trainable("vit"))), abs=0.02
    )


def test_a_larger_input_resamples_the_positions_and_small_images_get_small_patches(tiny, tmp_path):
    data = write_tree(tmp_path / "data", colour_files())
    assert setup(data, "vit", "finetune", size=96).start.state["pos_embed"].shape[1] == 1 + 12**2
    with pytest.raises(UsageError, match="multiple of 8"):
        setup(data, "vit", "finetune", size=100)
    entry = setup(data, "deit_tiny_patch16_224").start.entry
    assert entry.input_size == 32
    assert entry.options["patch_size"] == 4
    assert entry.preprocessing.fit == "squash"


@pytest.mark.parametrize("entry", family_sweep({"levit_128s", "crossvit_tiny_240", "cct_2_3x2", "convformer_s18"}))
def test_every_family_gives_features_takes_a_probe_and_trains(entry):
    backbone = as_backbone(finish(resolve(ModelRequest(entry.id, "random"))), CPU)
    pixels = torch.randn(2, *entry.preprocessing.input_shape, generator=torch.Generator().manual_seed(0))
    logits, features = TorchEngine(backbone).run(pixels.numpy())
    weight, bias = torch.randn(3, features.shape[1]) / features.shape[1], torch.randn(3)
    model = with_linear_head(backbone, ("a", "b", "c"), weight, bias)
    with torch.no_grad():
        assert logits == pytest.approx(backbone.network(pixels).numpy(), abs=1e-4)
        assert model.network(pixels).numpy() == pytest.approx(
            features @ weight.numpy().T + bias.numpy(), abs=1e-4, rel=1e-4
        )
    before = next(model.network.parameters()).clone()
    assert math.isfinite(step(step_runner(model, Recipe(1, 2, 1e-3, 0.1, EVERYTHING, drop_path=0.1, layer_decay=0.8))))
    assert not torch.equal(next(model.network.parameters()), before)


def test_muon_steps_a_matrix_as_torch_s_does_and_the_rest_as_adamw_does():
    ours = torch.nn.Sequential(torch.nn.Linear(6, 9), torch.nn.Linear(9, 6), torch.nn.Linear(6, 3))
    theirs, start = copy.deepcopy(ours), copy.deepcopy(ours.state_dict())
    matrices = hidden_matrices(ours, {*ours[2].parameters()})
    muon = Muon([{"params": [*ours.parameters()], "weight_decay": 0.5}], 0.01, matrices)
    allocate_moments(muon)
    hidden, rest = [theirs[0].weight, theirs[1].weight], [theirs[0].bias, theirs[1].bias, *theirs[2].parameters()]
    peers = [
        torch.optim.Muon(hidden, 0.01, weight_decay=0.5, momentum=0.9, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(rest, 0.01, weight_decay=0.5),
    ]
    generator = torch.Generator().manual_seed(0)
    for _ in range(3):
        for own, other in zip(ours.parameters(), theirs.parameters(), strict=True):
            own.grad = torch.randn(own.shape, generator=generator)
            other.grad = own.grad.clone()
        for optimiser in (muon, *peers):
            optimiser.step()
    for name, weight in ours.state_dict().items():
        step, expected = weight - start[name], theirs.state_dict()[name] - start[name]
        assert (step - expected).norm() < 0.05 * expected.norm()  # torch's is in bfloat16


def test_muon_changes_nothing_in_a_step_that_overflowed_in_fp16():
    layer, scaler = torch.nn.Linear(4, 4), torch.amp.GradScaler("cpu")
    muon, before = Muon([{"params": [*layer.parameters()]}], 0.01, {layer.weight}), copy.deepcopy(layer.state_dict())
    allocate_moments(muon)
    scaler.scale(layer(torch.full((1, 4), torch.inf)).sum()).backward()
    scaler.unscale_(muon)
    scaler.step(muon)
    torch.testing.assert_close(layer.state_dict(), before)


@pytest.mark.parametrize(
    ("params", "is_cnn", "optimiser"), [(500_000, False, "muon"), (500_000, True, "adamw"), (5_000_000, False, "adamw")]
)
def test_only_a_small_transformer_starts_from_scratch_with_muon(params, is_cnn, optimiser):
    settings = TrainSettings(DataRequest("x"), ModelRequest("x"), "scratch")
    recipe = choose_recipe(
        settings, images=5000, known_photos=True, size=32, params=params, has_batch_norm=is_cnn, is_convolutional=is_cnn
    )
    assert RECIPE.read(RECIPE.write(recipe)).optimiser == optimiser
