import json
import os
import signal
import subprocess
import sys
import time
from html.parser import HTMLParser

import numpy as np
import pytest

import strewn
from strewn import _native, features, io, survey
from strewn.survey import command, settings

torch = pytest.importorskip("torch")

CLASSES = {"ground": [2], "vegetation": [5, 3], "building": [6]}
WORDS = ["--classes", "ground=2", "vegetation=5,3", "building=6"]


def scene(seed, count=5000):
    """Flat ground, a roof on every other square of 10 m, and trees between them."""
    random = np.random.default_rng(seed)
    xy = random.uniform(0, 40, (count, 2))
    is_roof = ((xy // 10).sum(1) % 2 == 0) & (xy % 10 < 7).all(1)
    is_tree = ((xy // 10).sum(1) % 2 == 1) & (xy % 10 < 6).all(1) & (random.random(count) < 0.8)
    z = np.select([is_roof, is_tree], [6, random.uniform(1, 9, count)], 0)
    codes = np.select([is_roof, is_tree & (z < 2), is_tree], [6, 3, 5], 2).astype(np.uint8)
    codes[::50] = 1
    return {
        "positions": np.column_stack([xy, z]).round(2) + np.array([7e5 + 100 * seed, 6e6, 50]),
        "classification": codes,
        "intensity": random.integers(100, 2000, count).astype(np.uint16),
        "return_number": np.ones(count, np.uint8),
        "number_of_returns": np.where(is_tree, 2, 1).astype(np.uint8),
    }


def written(path, cloud):
    io.write(path, cloud)
    return path


@pytest.fixture(scope="module")
def tiles(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tiles")
    return [written(folder / f"tile{seed}.laz", scene(seed)) for seed in range(3)]


@pytest.fixture(scope="module")
def run(tiles, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    survey.train(tiles[0].parent, folder, classes=CLASSES, validate=tiles[2], steps=30)
    return folder


def train(inputs, folder, **options):
    return survey.train(
        inputs, folder, **{"classes": CLASSES, "steps": 1, "quiet": True, **options}
    )


def model_bytes(folder):
    return (folder / "model.safetensors").read_bytes()


def main(arguments):
    return _native.run_command(["strewn", "train", *map(str, arguments)], None, command.train)


def refusal(capsys, *arguments):
    assert main(arguments) == 1
    (line,) = capsys.readouterr().err.splitlines()
    return line


def test_the_saved_model_scores_what_the_metrics_say(run, tiles):
    metrics = json.loads((run / "metrics.json").read_text())
    model, cloud = strewn.load(run / "model.safetensors"), io.read(tiles[2])
    labels = model.segment(cloud)
    truths = [np.isin(cloud["classification"], codes) for codes in CLASSES.values()]
    confusion = np.array([[(truth & (labels == c)).sum() for c in (2, 5, 6)] for truth in truths])
    assert np.abs(confusion - metrics["confusion"][:3]).sum() <= 4
    right = confusion.diagonal()
    miou = np.mean(right / (confusion.sum(0) + confusion.sum(1) - right))
    assert metrics["miou"] == pytest.approx(miou, abs=2e-3)
    assert miou > 0.9
    assert metrics["inputs"] == [str(tile) for tile in tiles[:2]]


def test_the_model_records_its_training_data(tiles, tmp_path):
    train(tiles[:2], tmp_path, init="none")
    model = strewn.load(tmp_path / "model.safetensors")
    assert (model.codes, model.unit) == (CLASSES, ("metre", 1.0))
    assert model.density == pytest.approx(5000 / 1600, rel=0.05)
    values = np.vstack([features.compute(model.features, io.read(tile)) for tile in tiles[:2]])
    np.testing.assert_allclose(model.ranges, np.percentile(values, [1, 99], axis=0).T, atol=0.05)


def test_the_model_labels_a_cloud_of_bare_positions(run):
    model, cloud = strewn.load(run / "model.safetensors"), scene(7)
    zeros = {name: values * (name == "positions") for name, values in cloud.items()}
    with pytest.warns(UserWarning, match="has no intensity"):
        labels = model.segment({"positions": cloud["positions"]})
    np.testing.assert_array_equal(labels, model.segment(zeros))
    assert (labels[cloud["classification"] == 2] == 2).mean() > 0.9


@pytest.mark.skipif(os.name == "nt", reason="it needs SIGKILL")
def test_a_killed_run_resumes_to_the_same_model(run, tiles, tmp_path):
    arguments = [*tiles[:2], *WORDS, "--validate", tiles[2], "--steps", 30, "-o", tmp_path]
    arguments = [*map(str, arguments), "--resume", "--threads", str(torch.get_num_threads())]
    process = subprocess.Popen([sys.executable, "-m", "strewn", "train", *arguments])
    checkpoint = tmp_path / "checkpoint.pt"
    while not (checkpoint.exists() and torch.load(checkpoint)["step"]):
        assert process.poll() is None
        time.sleep(0.1)
    process.kill()
    assert process.wait() == -signal.SIGKILL
    assert 0 < torch.load(checkpoint)["step"] < 30
    assert main(arguments) == 0
    assert model_bytes(tmp_path) == model_bytes(run)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (["--resume", "--steps", 31], "it had steps 30, and now has 31"),
        (["--resume", "--seed", 1], "seed 0"),
        (["--resume", "--voxel-size", 2], "voxel size"),
        (["--resume", "--classes", "building=6", "vegetation=5,3", "ground=2"], "classes"),
        (["--resume", "--features", "constant"], "features"),
        (WORDS, "--overwrite"),
    ],
)
def test_a_run_goes_on_only_as_it_began(run, tiles, capsys, change, cause):
    before = {path: path.read_bytes() for path in run.iterdir()}
    assert cause in refusal(capsys, *tiles, "--validate", tiles[2], "-o", run, *change)
    assert before == {path: path.read_bytes() for path in run.iterdir()}


def test_resuming_names_a_changed_file_and_a_damaged_checkpoint(tmp_path, capsys):
    tile, folder = written(tmp_path / "a.laz", scene(0)), tmp_path / "run"
    train(tile, folder)
    written(tile, scene(1))
    assert "a.laz, given for inputs, has changed" in refusal(capsys, tile, "-o", folder, "--resume")
    contents = bytearray((folder / "checkpoint.pt").read_bytes())
    contents[len(contents) // 2 :: 997] = bytes(len(contents[len(contents) // 2 :: 997]))
    (folder / "checkpoint.pt").write_bytes(contents)
    assert "checkpoint.pt is damaged" in refusal(capsys, tile, "-o", folder, "--resume")


def test_a_run_resumes_from_its_own_copy_of_the_first_model(run, tiles, tmp_path, capsys):
    first, folder = tmp_path / "first.safetensors", tmp_path / "run"
    first.write_bytes(model_bytes(run))
    train(tiles[0], folder, init=first)
    trained = model_bytes(folder)
    first.write_bytes(trained)
    train(tiles[0], folder, resume=True)
    assert model_bytes(folder) == trained
    (folder / "checkpoint.start").unlink()
    assert "given for init, has changed" in refusal(capsys, tiles[0], "-o", folder, "--resume")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([*WORDS, "water=9"], "the class 'water' (9) has no points"),
        ([*WORDS, "roof=6"], "the code 6 is in both 'building' and 'roof'"),
        ([*WORDS, "ground=9"], "'ground' is given twice"),
        ([*WORDS, "water"], "not NAME=CODE"),
        ([*WORDS, "water=65536"], "0..65535"),
        (["--classes", "ground=2"], "two classes"),
        ([*WORDS, "--steps", 0], "at least 1"),
        ([*WORDS, "--seed", -1], "seed"),
        ([*WORDS, "--features", "wetness"], "tile0.laz: it lacks 'wetness'"),
        ([*WORDS, "--features", "Classification"], "cannot be a feature"),
        ([*WORDS, "--device", "abacus"], "the device 'abacus'"),
        ([*WORDS, "--validate", "absent.laz"], "absent.laz"),
        (["--init", "absent.safetensors"], "absent.safetensors"),
    ],
)
def test_bad_input_ends_in_one_line_and_writes_nothing(tiles, tmp_path, capsys, arguments, cause):
    assert cause in refusal(capsys, tiles[0], "-o", tmp_path / "run", *arguments)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "options", [[], [*WORDS, "--voxel-size", "nan"], [*WORDS, "--units", "cubits"]]
)
def test_a_senseless_option_is_a_usage_error(tmp_path, options):
    assert main(["a.laz", "-o", tmp_path, *options]) == 2


def test_the_help_states_the_recipes_defaults(capfd):
    assert main(["--help"]) == 0
    text = capfd.readouterr().out
    assert f"{settings.READY_STEPS} from airborne, or else {settings.STEPS}]" in text
    assert f"or {settings.VOXEL_SIZE}]" in text


def test_a_file_with_no_classes_is_named(tmp_path, capsys):
    bare = written(tmp_path / "bare.ply", {"positions": scene(0)["positions"]})
    assert "bare.ply: it has no classification" in refusal(capsys, bare, *WORDS, "-o", tmp_path)


def test_the_true_classes_may_be_in_another_attribute(tmp_path, capsys):
    cloud = scene(0)
    train(written(tmp_path / "plain.ply", cloud), tmp_path / "plain")
    moved = cloud | {"sem_class": cloud["classification"], "classification": np.ones(5000, "u1")}
    arguments = [written(tmp_path / "moved.ply", moved), *WORDS, "--attribute", "sem_class"]
    arguments += ["--steps", 1, "-o", tmp_path / "moved"]
    assert "cannot be a feature" in refusal(capsys, *arguments, "--features", "Sem_Class")
    assert main(arguments) == 0
    assert model_bytes(tmp_path / "moved") == model_bytes(tmp_path / "plain")


def test_labels_in_the_areas_set_aside_are_not_learnt(tmp_path):
    from strewn.survey.batches import Batches
    from strewn.survey.labelled import Labelled
    from strewn.survey.settings import Settings
    from strewn.survey.validation import choose_areas, cut_pieces

    cloud = scene(0) | {"row": np.arange(5000, dtype=np.float32)}
    files = [(str(written(tmp_path / name, cloud)), "") for name in ("line1.ply", "line2.ply")]
    chosen = Settings(CLASSES, 1, 0.5, None, 0, None, [], [], {}, 1, files, [], [])
    data = Labelled([name for name, _ in files], ["row"], chosen, None)
    areas = choose_areas(data, 0.5)
    pieces = cut_pieces(data, areas, ["row"], 0.5)
    scored = {row for piece in pieces for row in piece.features[piece.labels >= 0, 0]}
    batches = Batches(data, areas, ["row"], 0.5)
    drawn = [batches.draw(np.random.default_rng(seed)) for seed in range(10)]
    learnt = {row for batch in drawn for row in batch.features[batch.labels >= 0, 0]}
    assert 250 < len(scored) < 1000
    assert set(cloud["classification"][[int(row) for row in scored]]) == {2, 3, 5, 6}
    assert not scored & learnt
    assert scored | learnt == set(np.flatnonzero(cloud["classification"] != 1))


@pytest.mark.parametrize("validate", [False, True])
def test_a_class_in_one_small_place_is_validated(tiles, tmp_path, validate):
    cloud = scene(0)
    is_pond = (abs(cloud["positions"][:, :2] - [7e5 + 18.5, 6e6 + 18.5]) < 1.5).all(1)
    cloud["classification"][is_pond] = 9
    wide = scene(1) | {"positions": scene(1)["positions"] * [10, 10, 1]}
    inputs = [written(tmp_path / "pond.laz", cloud), written(tmp_path / "wide.laz", wide)]
    options = {"classes": CLASSES | {"water": 9}, "validate": tiles[2:] if validate else ()}
    metrics = train(inputs, tmp_path / "run", init="none", **options)
    assert is_pond.sum() / 20 <= metrics["support"]["water"] <= is_pond.sum() / 2
    densities = strewn.load(tmp_path / "run" / "model.safetensors").density_range
    assert densities == pytest.approx((5000 / 160_000, 5000 / 1600), rel=0.2)


def test_other_units_and_hidden_points_change_no_weight(tmp_path):
    cloud = scene(0)
    # A power of two, so that the conversion is exact.
    halved = cloud | {"positions": cloud["positions"] * 2}
    train(written(tmp_path / "plain.ply", cloud), tmp_path / "plain", steps=2)
    train(written(tmp_path / "half.ply", halved), tmp_path / "half", steps=2, units="0.5")
    assert model_bytes(tmp_path / "half") == model_bytes(tmp_path / "plain")

    noisy = io.read(written(tmp_path / "clean.las", cloud)).select(np.r_[0:5000, 1:11])
    noisy["positions"][5000:, 2] -= 20
    noisy["classification"][5000:5005], noisy["withheld"][5005:] = 7, 1
    train(tmp_path / "clean.las", tmp_path / "clean", steps=2)
    train(written(tmp_path / "noisy.las", noisy), tmp_path / "noisy", steps=2)
    assert model_bytes(tmp_path / "noisy") == model_bytes(tmp_path / "clean")


def test_attributes_that_no_file_has_are_left_out(tiles, tmp_path):
    cloud = {name: scene(5)[name] for name in ("positions", "classification")}
    bare = [written(tmp_path / name, cloud) for name in ("zeros.las", "absent.ply")]
    ready = [features.text(feature) for feature in strewn.load("airborne").features]
    assert train(bare, tmp_path / "a")["features"] == ready
    afresh = train(bare, tmp_path / "afresh", init="none")["features"]
    assert all(text.startswith("height") for text in afresh)
    dim = scene(6) | {"intensity": scene(6)["intensity"] // 32}
    with pytest.warns(UserWarning, match="on two scales"):
        metrics = train([*bare, tiles[0], written(tmp_path / "dim.las", dim)], tmp_path / "b")
    assert any(text.startswith("intensity") for text in metrics["features"])


def test_a_model_from_the_ready_one_keeps_its_terrain_and_its_noise(run):
    cloud = scene(8)
    cloud["positions"][:3, 2] += [-9, -15, 900]
    labels = strewn.load(run / "model.safetensors").segment(cloud)
    assert labels[:3].tolist() == [7, 7, 18]
    # No training tile had a roof half as wide.
    hall = scene(9, 40_000) | {"number_of_returns": np.ones(40_000, np.uint8)}
    xy = np.random.default_rng(0).uniform(0, 120, (40_000, 2))
    is_roof = (abs(xy - 60) < 35).all(1)
    hall["positions"] = np.column_stack([xy, 8.0 * is_roof])
    labels = strewn.load(run / "model.safetensors").segment(hall)
    assert (labels == np.where(is_roof, 6, 2)).mean() > 0.97


def test_colours_are_learnt_where_the_files_have_them(tmp_path):
    def lawns(seed):
        cloud = scene(seed)
        is_lawn = (cloud["classification"] == 2) & (cloud["positions"][:, 0] % 7 < 3)
        cloud["classification"][is_lawn] = 20
        grey = np.full(5000, 30_000, np.uint16)
        return cloud | {"red": grey, "green": np.where(is_lawn, 2 * grey, grey), "blue": grey}

    files = [written(tmp_path / f"{seed}.laz", lawns(seed)) for seed in range(2)]
    options = {"classes": {"lawn": 20, "road": 2}, "validate": files[1], "steps": 150}
    # By shape alone, it could not pass 0.4.
    assert train(files, tmp_path / "run", **options)["miou"] > 0.9


def test_an_ignored_class_changes_no_weight(tmp_path):
    cloud = scene(0)
    more = {name: np.concatenate([values, values[:50]]) for name, values in cloud.items()}
    more["positions"][5000:, 2] += 1
    more["classification"][5000:] = 66
    train(written(tmp_path / "clean.ply", cloud), tmp_path / "clean")
    arguments = [written(tmp_path / "more.ply", more), *WORDS, "--ignore-class", 66, "--steps", 1]
    assert main([*map(str, arguments), "-o", str(tmp_path / "more")]) == 0
    assert model_bytes(tmp_path / "more") == model_bytes(tmp_path / "clean")


def test_fine_tuning_starts_from_the_saved_scores(run, tiles, tmp_path):
    model, options = run / "model.safetensors", {"validate": tiles[2], "steps": 2}
    before = json.loads((run / "metrics.json").read_text())
    same = survey.train(tiles[1], tmp_path / "same", init=model, **options)
    assert same["history"][0]["step"] == 0
    assert same["history"][0]["iou"] == pytest.approx(before["iou"], abs=1e-3)
    assert same["history"][1]["miou"] > before["miou"] - 0.05
    classes = {"roof": 6, "ground": 2}
    other = survey.train(tiles[1], tmp_path / "other", init=model, classes=classes, **options)
    assert other["history"][0]["miou"] > 0.95
    with pytest.raises(ValueError, match="has other features"):
        train(tiles[1], tmp_path / "refused", init=model, features=["constant"])


def test_names_stay_text_in_a_report_that_fetches_nothing(tmp_path):
    name, file = (
        '<img src=x onerror="a()">&amp;',
        "a&lt;b.laz" if os.name == "nt" else "<b>&lt;.laz",
    )
    train(written(tmp_path / file, scene(0)), tmp_path / "r&amp;", classes={name: 2, "</style>": 6})
    tags, texts = [], []

    class Page(HTMLParser):
        def handle_starttag(self, tag, attributes):
            tags.append((tag, dict(attributes)))

        def handle_data(self, data):
            texts.append(data)

    Page().feed((tmp_path / "r&amp;" / "report.html").read_text("utf-8"))
    assert {name, "</style>", str(tmp_path / file), "Training report: r&amp;"} <= set(texts)
    sources = [attributes["src"] for _, attributes in tags if "src" in attributes]
    assert sources
    assert all(source.startswith("data:image/png;base64,") for source in sources)
    assert {"svg", "table"} <= {tag for tag, _ in tags}
    assert not {"script", "link"} & {tag for tag, _ in tags}


def test_it_trains_under_torchrun(tiles, tmp_path):
    torchrun = "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"
    command = sys.executable, "-m", *torchrun, "--nproc-per-node=2", "-m", "strewn", "train"
    arguments = tiles[0], *WORDS, "--steps", "2", "-o", tmp_path
    result = subprocess.run([*command, *arguments], capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("mean IoU") == 1
    assert json.loads((tmp_path / "metrics.json").read_text())["processes"] == 2


def test_the_loss_of_hard_predictions_is_one_less_their_iou():
    truth, guess = np.int64([0, 0, 0, 1, 1, 1, 1]), [0, 0, 1, 1, 1, 2, 0]
    scores = 50 * np.eye(3, dtype=np.float32)[guess]
    loss, _ = _native.training_loss(scores, truth, np.zeros(7, np.float32), None)
    assert loss == pytest.approx(1 - (2 / 4 + 2 / 5) / 2)


def test_the_loss_and_its_gradient_follow_their_definition():
    random, count = np.random.default_rng(0), 5000
    given = random.normal(0, 3, (count, 4)).astype(np.float32)
    arrays = random.choice([-2, -1, 0, 1, 3], count), random.uniform(1, 8, count).astype("f4")
    scores, (labels, weights) = torch.tensor(given).double(), map(torch.tensor, arrays)
    chances, is_known = scores.requires_grad_().softmax(1), labels >= 0
    own = chances[is_known, labels[is_known]]
    expected = -(own.log() * weights[is_known]).sum() / weights[is_known].sum()
    expected -= 3 * (1 - chances[labels == -2, 1]).log().sum() / count
    for label in (0, 1, 3):
        truth = (labels[is_known] == label).double()
        errors, order = (truth - chances[is_known, label]).abs().sort(descending=True)
        iou = (truth.sum() - truth[order].cumsum(0)) / (truth.sum() + (1 - truth[order]).cumsum(0))
        expected -= errors @ iou.diff(prepend=iou.new_ones(1)) / 3
    expected.backward()
    loss, gradient = _native.training_loss(given, *arrays, (-2, 1))
    assert loss == pytest.approx(expected.item(), rel=1e-5)
    np.testing.assert_allclose(gradient, scores.grad.flatten(), rtol=1e-3, atol=1e-7)
    with pytest.raises(ValueError, match="the class 3 needs one"):
        _native.training_loss(given[:, :3].copy(), *arrays, None)


def test_a_crop_is_the_same_whether_or_not_its_files_terrain_is_kept(tmp_path):
    random, crops = np.random.default_rng(0), []
    xy = random.uniform(0, 400, (30_000, 2))
    cloud = {"positions": np.column_stack([xy, np.sin(xy[:, 0] / 9) + 8 * (xy % 40 < 15).all(1)])}
    tile = written(tmp_path / "tile.ply", cloud | {"classification": np.full(len(xy), 2, "u1")})
    # It takes all of the room, with 1,024 by 1,024 cells.
    corners = {"positions": np.array([[1.0, 1, 0], [2047, 2047, 0]]), "classification": [2, 2]}
    for files in ([tile], [written(tmp_path / "wide.las", corners), tile]):
        data = _native.Crops([], [2], "metre", [], 8.0)
        data.set_terrain(_native.terrain_file(_native.read_model("airborne")))
        for file in files:
            data.add(file, io._reading())
        crops.append(data.within(len(files) - 1, [[30, 40], [90, 100]]))
    assert len(crops[0][1]) > 500
    np.testing.assert_equal(*crops)


def test_an_orthogonalized_update_keeps_its_singular_vectors():
    from strewn.survey.optimizer import orthogonalized

    matrix = torch.randn(200, 16, generator=torch.manual_seed(0)) * torch.logspace(0, -1.5, 16)
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    rotated = left.T @ orthogonalized([matrix, matrix[:9]])[0] @ right.T
    torch.testing.assert_close(rotated, rotated.diag().diag(), atol=2e-3, rtol=0)
    assert ((rotated.diag() - 1).abs() < 0.35).all()
