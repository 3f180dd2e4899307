"""The ready model. Its scenes are made here, apart from the simulator that it was trained on."""

import json
from pathlib import Path

import numpy as np
import pytest

import strewn
from strewn import io, survey

CORNER = np.array([412_345.0, 5_432_109.0, 230.0])


def land(side, density=4, seed=0, relief=lambda x, y: 0.02 * x):
    """Bare ground as positions and codes."""
    random = np.random.default_rng(seed)
    x, y = random.uniform(0, side, (2, int(density * side * side)))
    return np.column_stack([x, y, relief(x, y) + random.normal(0, 0.02, len(x))]), np.full(
        len(x), 2
    )


def with_roof(scene, low, high, z):
    positions, codes = scene
    is_roof = ((low < positions[:, :2]) & (positions[:, :2] < high)).all(1)
    positions[is_roof, 2] = z + np.random.default_rng(1).normal(0, 0.02, is_roof.sum())
    return positions, np.where(is_roof, 6, codes)


def with_points(scene, positions, code):
    return np.vstack([scene[0], positions]), np.append(scene[1], np.full(len(positions), code))


def with_tree(scene, centre, radius=3):
    offsets = np.random.default_rng(2).normal(0, radius / 2, (int(20 * radius**2), 3))
    return with_points(scene, centre + offsets[np.linalg.norm(offsets, axis=1) < radius], 5)


def village():
    scene = with_roof(with_roof(land(70), [10, 10], [24, 20], 7), [40, 35], [62, 50], 10)
    return with_tree(with_tree(scene, [15, 50, 9]), [50, 15, 12], 4)


def classified(positions, **options):
    cloud = {"positions": positions + CORNER}
    return strewn.load("airborne").segment(cloud, units="metre", **options)


def assert_found(found, truth, share=0.95):
    recalls = {int(code): (found[truth == code] == code).mean() for code in np.unique(truth)}
    assert min(recalls.values()) > share, recalls


def test_the_command_labels_a_village_with_no_options(command):
    positions, truth = village()
    io.write("raw.laz", {"positions": positions + CORNER})
    out, complaints = command("classify", "raw.laz", "-o", "out.laz")
    assert not complaints
    assert "ground (2)" in out
    assert_found(io.read("out.laz")["classification"], truth, 0.9)
    command("segment", "airborne", "raw.laz", "-o", "same.laz")
    (third,) = survey.classify("raw.laz", "third.laz")
    assert third.read_bytes() == Path("same.laz").read_bytes() == Path("out.laz").read_bytes()
    assert json.loads(command("info", "airborne", "--json")[0])["terrain"]


@pytest.mark.parametrize("width", [30, 140])
def test_a_wide_flat_roof_is_a_building(width):
    positions, truth = with_roof(land(width + 70, 1.5), 35, width + 35, 11)
    assert_found(classified(positions), truth)


@pytest.mark.parametrize("far_wall", [111.01, 110.99], ids=["two", "four"])
def test_walls_along_the_edges_of_the_cells_are_no_bank(far_wall):
    # CORNER is odd, so cells begin at 31 and at 111. Those between hold no ground.
    along, z = np.random.default_rng(5).uniform([31, 0.3], [111, 7], (900, 2)).T
    scene = with_roof(land(140, 3, relief=lambda x, y: 0 * x), 31, 111, 7)
    for across in np.full((900, 2), [31.01, far_wall]).T:
        scene = with_points(scene, np.column_stack([along, across, z]), 6)
        scene = with_points(scene, np.column_stack([across, along, z]), 6)
    assert_found(classified(scene[0]), scene[1])


@pytest.mark.parametrize("height", [8, 24])
def test_a_lone_file_that_is_nearly_all_roof_is_a_building(height):
    positions, truth = with_roof(land(70, 3), [6, -1], 99, height)
    assert_found(classified(positions), truth, 0.9)


@pytest.mark.parametrize(
    "relief",
    [
        lambda x, y: np.clip((12 - abs(x - 40)) / 1.8, 0, 5),
        lambda x, y: 1.1 * x + 2 * np.sin(y / 9),
        lambda x, y: 3 * np.floor(x / 12) + np.clip(x % 12 - 10, 0, 2) * 1.5,
        lambda x, y: np.clip(3 * (x - 12 + 5 * np.sin(y / 8)), 0, 14) + 0.4 * np.sin(x / 5 + y / 7),
    ],
    ids=["levee", "steep", "terraces", "plateau"],
)
def test_bare_relief_is_ground(relief):
    positions, truth = land(80, relief=relief)
    assert_found(classified(positions), truth)


@pytest.mark.parametrize(
    "relief",
    [
        lambda x, y: np.clip(3 * (x - 90 - 25 * np.sin(y / 37) - 7 * np.sin(y / 11)), 0, 12),
        lambda x, y: np.clip(0.8 * (18 - abs(x + 0.4 * y - 150)), 0, 8),
    ],
    ids=["quarry face", "embankment"],
)
def test_a_smooth_top_in_a_sparse_scan_is_ground(relief):
    positions, truth = land(220, 0.25, relief=relief)
    assert_found(classified(positions), truth)


def test_a_patch_of_low_echoes_does_not_make_a_roof_of_the_land():
    positions, truth = with_roof(land(110, 0.8), [15, 20], [45, 70], 14)
    is_sunk = np.linalg.norm(positions[:, :2] - [75, 60], axis=1) < 8
    positions[is_sunk, 2] -= np.random.default_rng(4).uniform(17, 23, is_sunk.sum())
    assert_found(classified(positions), np.where(is_sunk, 7, truth), 0.9)


def test_noise_below_and_above_is_found_and_spoils_nothing():
    random = np.random.default_rng(3)
    scene = with_points(village(), random.uniform([0, 0, -25], [70, 70, -2], (150, 3)), 7)
    scene = with_points(scene, random.uniform([30, 30, 400], [45, 45, 420], (200, 3)), 18)
    positions, truth = with_points(scene, [[5, 60, 90], [66, 3, 140]], 18)
    assert_found(classified(positions), truth, 0.9)


def test_vegetation_is_split_at_the_heights_that_are_given(command):
    positions, _ = with_tree(land(40, relief=lambda x, y: 0 * x), [20, 20, 6], 5)
    io.write("raw.laz", {"positions": positions + CORNER})
    command("classify", "raw.laz", "-o", "out.laz", "--vegetation-heights", "4,7.5")
    found, z = io.read("out.laz")["classification"], positions[:, 2]
    is_clear = np.isin(found, (3, 4, 5)) & (abs(z - 4) > 0.1) & (abs(z - 7.5) > 0.1)
    assert set(found[is_clear]) == {3, 4, 5}
    assert (found == 3 + np.digitize(z, [4, 7.5]))[is_clear].all()
    _, (line,) = command(
        "classify", "raw.laz", "-o", "no.laz", "--vegetation-heights=2,1", status=1
    )
    assert "must ascend" in line
    # Codes that are there already stay, unless heights are given.
    command("classify", "out.laz", "-o", "kept.laz")
    assert np.array_equal(io.read("kept.laz")["classification"], found)
    command("classify", "out.laz", "-o", "low.laz", "--vegetation-heights", "50,60")
    assert set(io.read("low.laz")["classification"][is_clear]) == {3}


def test_noise_that_is_marked_stays_unless_all_is_relabelled(command):
    positions, codes = land(30)
    codes[:5] = 7
    io.write("marked.laz", {"positions": positions + CORNER, "classification": codes})
    command("classify", "marked.laz", "-o", "kept.laz")
    command("classify", "marked.laz", "-o", "anew.laz", "--relabel")
    assert set(io.read("kept.laz")["classification"][:5]) == {7}
    assert set(io.read("anew.laz")["classification"][:5]) == {2}
    in_memory = strewn.load("airborne").segment(io.read("marked.laz"))
    assert np.array_equal(in_memory, io.read("kept.laz")["classification"])


def test_files_blocks_threads_and_memory_give_the_same_bits(command, tmp_path):
    # Wider than one piece of the coarse network, and than all that a label looks at.
    scans = [survey.simulate(n, side=130, density=0.4, flaws=False) for n in range(9)]
    for number, scan in enumerate(scans):
        shift = [130 * number, 0, -np.median(scan["positions"][:, 2])]
        scan["positions"] += CORNER + shift
        scan["positions"] = scan["positions"].round(2) + 0.003
        del scan["classification"]
    (tmp_path / "tiles").mkdir()
    for number, scan in enumerate(scans):
        io.write(f"tiles/{number}.ply", scan)
    merged = {name: np.concatenate([scan[name] for scan in scans]) for name in scans[0]}
    io.write("merged.ply", merged)
    options = "--confidence", "--units", "metre"
    command("classify", "merged.ply", "-o", "whole.ply", *options)
    command("classify", "merged.ply", "-o", "blocks.ply", "--tile", 170, "--threads", 1, *options)
    command("classify", "tiles", "-o", "out", "--seamless", *options)
    whole, parts = io.read("whole.ply"), [io.read(f"out/{n}.ply") for n in range(len(scans))]
    for name in ("classification", "confidence"):
        assert np.array_equal(io.read("blocks.ply")[name], whole[name])
        assert np.array_equal(np.concatenate([part[name] for part in parts]), whole[name])
    in_memory = strewn.load("airborne").segment(merged, units="metre")
    assert np.array_equal(in_memory, whole["classification"])


def test_a_tile_that_is_all_roof_is_a_building_among_its_neighbours(command, tmp_path):
    positions, _ = with_roof(land(150, 1), 35, 115, 12)
    (tmp_path / "tiles").mkdir()
    numbers = positions[:, :2] // 50 @ [1, 3]
    for number in range(9):
        io.write(f"tiles/{number}.laz", {"positions": positions[numbers == number] + CORNER})
    command("classify", "tiles", "-o", "out", "--seamless")
    assert (io.read("out/4.laz")["classification"] == 6).mean() > 0.95


def test_calm_water_is_terrain_and_tiny_clouds_are_labelled():
    assert (classified(land(60, relief=lambda x, y: 0 * x)[0]) == 2).mean() > 0.99
    assert classified(np.zeros((0, 3))).shape == (0,)
    assert classified(np.zeros((1, 3)))[0] >= 1


def test_a_wall_that_is_scanned_from_the_street_is_a_building():
    turn, tilt = np.meshgrid(np.linspace(0, 2 * np.pi, 900), np.linspace(-0.45, 0.35, 48))
    rays = np.stack([np.cos(turn), np.sin(turn), np.tan(tilt)], -1).reshape(-1, 3)
    # The scanner is 1.8 m above the street, and 9 m from the wall.
    to_street, to_wall = 1.8 / np.maximum(-rays[:, 2], 1e-9), 9 / np.maximum(rays[:, 0], 1e-9)
    ranges = np.minimum(to_street, to_wall)
    positions = rays * ranges[:, None] + np.random.default_rng(4).normal(0, 0.015, rays.shape)
    truth = np.where(to_wall < to_street, 6, 2)
    assert_found(classified(positions[ranges < 25]), truth[ranges < 25], 0.85)


def test_a_room_is_refused_until_its_units_are_given(command):
    io.write("room.ply", {"positions": np.random.default_rng(0).uniform(0, 1.5, (150_000, 3))})
    _, (line,) = command("classify", "room.ply", "-o", "out.ply", status=1)
    assert "times denser" in line
    assert not Path("out.ply").exists()


def test_a_point_far_from_all_others_changes_nothing():
    positions, _ = village()
    strays = np.array([-CORNER, [3e6, -2e6, 0]])
    assert np.array_equal(classified(np.vstack([positions, strays]))[:-2], classified(positions))


def test_int8_keeps_the_terrain_network(command):
    io.write("scan.laz", survey.simulate(5, side=90, density=4, landscape="village", flaws=False))
    outcome = survey.quantize("airborne", "scan.laz", "fast.safetensors")
    assert outcome.changed < 0.03 * outcome.rows
    facts = json.loads(command("info", "fast.safetensors", "--json")[0])
    assert facts["terrain"] and facts["quantized"]


def test_vegetation_heights_need_a_terrain(command, model_path):
    io.write("raw.laz", {"positions": village()[0], "intensity": np.zeros(len(village()[0]))})
    words = "segment", model_path, "raw.laz", "-o", "out.laz", "--vegetation-heights", "1,2"
    assert "need a model that finds the terrain" in command(*words, status=1)[1][0]
