"""Labelled LAZ whose other layers are copied, against the same points encoded afresh."""

import io as streams
import struct
from pathlib import Path

import laspy
import lazrs
import numpy as np
import pytest

from strewn import io
from survey_files import model_with, terrain, write_tile

BACKENDS = [laspy.LazBackend.Laszip, laspy.LazBackend.Lazrs]


def random_tile(random, points, point_format, channels, classes):
    """Writes plain.las, in which every field varies."""
    extra = [laspy.ExtraBytesParams("own", "u2")][: random.integers(2)]
    cloud = terrain(points, seed=random.integers(1000))
    data = laspy.read(write_tile("plain.las", cloud, point_format, extra=extra))
    for field in list(data.point_format.dimensions)[4:]:
        # LASzip and lazrs read wave packets differently.
        if "wave" not in field.name and not field.name.endswith("_t"):
            data[field.name] = random.integers(0, min(field.max, 250), points, endpoint=True)
    data.return_number, data.number_of_returns = random.integers(0, 4, (2, points))
    data.scanner_channel = np.repeat(random.choice(channels, points), 3)[:points]
    data.classification = random.choice(classes, points)
    data.write("plain.las")
    return data


def compress(data, path, sizes):
    """Writes LAZ whose chunks have these numbers of points."""
    data.write(path, laz_backend=laspy.LazBackend.Lazrs)
    head = bytearray(Path(path).read_bytes())
    del head[struct.unpack_from("<I", head, 96)[0] :]
    struct.pack_into("<i", head, head.index(b"laszip encoded") + 64, -1)
    extra = data.point_format.num_extra_bytes
    with open(path, "wb") as file:
        file.write(head)
        codec = lazrs.LazVlr.new_for_compression(data.point_format.id, extra, True)
        compressor = lazrs.LasZipCompressor(file, codec)
        for number, chunk in enumerate(np.split(data.points.array, np.cumsum(sizes)[:-1])):
            if number:
                compressor.finish_current_chunk()
            compressor.compress_many(chunk.tobytes())
        compressor.done()


def chunk_sizes(path):
    contents = Path(path).read_bytes()
    file = streams.BytesIO(contents)
    file.seek(struct.unpack_from("<I", contents, 96)[0])
    codec = lazrs.LazVlr(laspy.open(path).header.vlrs.get("LasZipVlr")[0].record_data)
    return [points for points, _ in lazrs.read_chunk_table(file, codec)]


def assert_same_records(path, other):
    for backend in BACKENDS:
        found, expected = (laspy.read(each, laz_backend=backend) for each in (path, other))
        assert found.points.array.tobytes() == expected.points.array.tobytes()
        assert np.array_equal(found.header.mins, expected.header.mins)
        counts = (each.header.number_of_points_by_return for each in (found, expected))
        assert np.array_equal(*counts)


@pytest.mark.parametrize("seed", range(30))
def test_rewritten_classes_decode_as_those_encoded_afresh(command, model_path, seed):
    random = np.random.default_rng(seed)
    sizes = [*random.choice([1, 1, 2, 30, 900], 6), 1]
    channels = [[0], [2], [0, 1, 2, 3], [1, 3]][seed % 4]
    classes, options = [
        (range(256), []),
        ([1], []),
        ([1, 9, 40], ["--relabel", "--confidence"]),
        ([1], ["--never-class", "2,5,6"]),
        ([1, 2, 5], ["--attribute", "label"]),
        ([0, 1], ["--relabel"]),
    ][seed % 6]
    if seed % 6 == 5:
        model_path = model_with("model.safetensors", {"a": [200], "b": [33], "c": [65]})
    compress(random_tile(random, sum(sizes), 6 + seed % 5, channels, classes), "in.laz", sizes)
    for source, output in (("in.laz", "copied.laz"), ("plain.las", "afresh.laz")):
        command("segment", model_path, source, "-o", output, *options)
    assert chunk_sizes("copied.laz") == sizes
    assert_same_records("copied.laz", "afresh.laz")


@pytest.mark.parametrize("point_format", [3, 8])
def test_a_file_that_is_read_in_parts_is_rewritten_too(command, model_path, point_format):
    cloud = terrain(460_000, size=(8, 8))
    cloud["red"] = cloud["gps_time"] = np.arange(460_000) % 999
    for name in ("in.las", "in.laz"):
        write_tile(name, cloud, point_format)
        command("segment", model_path, name, "-o", f"{name}.laz", "--threads", 1)
    assert_same_records("in.laz.laz", "in.las.laz")


@pytest.mark.parametrize("options", [[], ["--confidence"], ["--point-format", 8]])
@pytest.mark.parametrize("output", ["in.laz", "out.laz"])
def test_copc_stays_copc(command, model_path, output, options):
    io.write("in.copc.laz", terrain(120_000))
    Path("in.copc.laz").rename("in.laz")
    with laspy.CopcReader.open("in.laz") as reader:
        before = [reader.query(level=level).X for level in range(2)]
    io.write("plain.las", io.read("in.laz"))
    command("segment", model_path, "plain.las", "-o", "afresh.laz", *options)
    command("segment", model_path, "in.laz", "-o", output, *options)
    assert_same_records(output, "afresh.laz")
    with laspy.CopcReader.open(output) as reader:
        for level, expected in enumerate(before):
            assert np.array_equal(reader.query(level=level).X, expected)


@pytest.mark.parametrize("arguments", [["out.copc.laz"], ["out.laz", "--point-format", 6]])
def test_an_upgrade_makes_room_for_high_codes(command, arguments):
    model = model_with("model.safetensors", {"a": [200], "b": [33], "c": [65]})
    write_tile("in.laz", terrain(), point_format=1)
    assert "point" in command("segment", model, "in.laz", "-o", "out.laz", status=1)[1][0]
    command("segment", model, "in.laz", "--relabel", "-o", *arguments)
    assert set(laspy.read(arguments[0]).classification) <= {200, 33, 65}
