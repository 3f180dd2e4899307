"""Colours and scan angles mean the same to other programs after a conversion."""

import laspy
import numpy as np
import pytest

from file_checks import saved
from strewn import io

pytestmark = pytest.mark.filterwarnings("error::strewn.io.FileWarning")
COLOURS = ("red", "green", "blue")


def las(folder, point_format, **fields):
    data = laspy.LasData(laspy.LasHeader(point_format=point_format))
    data.x, data.y, data.z = [1, 2], [3, 4], [5, 6]
    for name, values in fields.items():
        data[name] = values
    data.write(folder / "source.las")
    return io.read(folder / "source.las")


def in_ply(folder, cloud, name, **options):
    """The declared type and the values of a property."""
    io.write(folder / "out.ply", cloud, encoding="ascii", **options)
    header, body = (folder / "out.ply").read_text().split("end_header\n")
    types = {line.split()[2]: line.split()[1] for line in header.splitlines() if "property" in line}
    return types[name], np.loadtxt(body.splitlines(), usecols=list(types).index(name)).tolist()


def in_las(folder, cloud, name, **options):
    io.write(folder / "out.las", cloud, **options)
    return np.asarray(laspy.read(folder / "out.las")[name]).tolist()


def table(folder, names, values):
    rows = [f"1.5,2.5,3.5{f',{value}' * len(names)}\n" for value in values]
    return io.read(saved(folder, "source.csv", f"x,y,z,{','.join(names)}\n{''.join(rows)}"))


@pytest.mark.parametrize("factor", [1, 256, 257])
def test_the_colours_of_las_become_bytes(tmp_path, factor):
    values = [51 * factor, 255 * factor]
    cloud = las(tmp_path, 7, **dict.fromkeys(COLOURS, values))
    assert in_ply(tmp_path, cloud, "green") == ("uchar", [51, 255])
    assert in_ply(tmp_path, cloud, "green", raw_values=True) == ("ushort", values)
    assert in_las(tmp_path, cloud, "green") == values
    io.write(tmp_path / "out.pcd", cloud, encoding="ascii")
    assert f" {0x333333} " in (tmp_path / "out.pcd").read_text()
    io.write(tmp_path / "out.pts", cloud)
    assert " 51 51 51" in (tmp_path / "out.pts").read_text()


@pytest.mark.parametrize("values", [[51, 255], [51.0, 255.0], [0.2, 1.0], [51 * 257, 65535]])
def test_colours_of_any_range_fill_that_of_the_format(tmp_path, values):
    cloud = table(tmp_path, COLOURS, values)
    assert in_las(tmp_path, cloud, "red") == [51 * 257, 65535]
    assert in_ply(tmp_path, cloud, "red") == ("uchar", [51, 255])


@pytest.mark.parametrize("values", [np.uint8([51, 255]), np.float32([0.2, 1.0])])
def test_the_colours_that_a_program_made_show_in_las_and_come_back(tmp_path, values):
    colours = dict.fromkeys(COLOURS, values)
    for cloud in (las(tmp_path, 7), {"positions": np.zeros((2, 3))}):
        assert in_las(tmp_path, cloud | colours, "blue") == [51 * 257, 65535]
        assert io.read(tmp_path / "out.las")["blue"].tolist() == values.tolist()
        assert in_las(tmp_path, io.read(tmp_path / "out.las"), "blue") == [51 * 257, 65535]
    colours = dict.fromkeys(COLOURS, np.uint8([1, 200]))
    assert in_las(tmp_path, cloud | colours, "blue", raw_values=True) == [1, 200]


@pytest.mark.parametrize("suffix", ["ply", "pcd", "pts", "csv"])
def test_16_bit_colours_come_back(tmp_path, suffix):
    cloud = las(tmp_path, 7, red=[0x1234, 0x3300])
    assert in_ply(tmp_path, cloud, "red") == ("uchar", [0x12, 0x33])
    io.write(path := tmp_path / f"between.{suffix}", cloud)
    before = path.read_bytes()
    io.write(path, io.read(path))
    assert path.read_bytes() == before
    assert in_las(tmp_path, io.read(path), "red") == [0x1234, 0x3300]


def test_exact_colours_do_not_undo_another_programs_edit(tmp_path):
    in_ply(tmp_path, las(tmp_path, 7, red=[0x1234, 0x3300]), "red")
    path = tmp_path / "out.ply"
    path.write_text(path.read_text().replace(" 18 ", " 99 "))
    assert io.read(path)["red"].tolist() == [99, 0x33]


@pytest.mark.parametrize("suffix", ["ply", "pcd", "xyz"])
def test_the_system_flags_and_no_data_of_las_come_back(tmp_path, suffix):
    wkt = f'LOCAL_CS["Höhe, end_header {"long " * 300}",LOCAL_DATUM["Peg",0],UNIT["foot",0.3048]]'
    header = laspy.LasHeader(point_format=6)
    header.vlrs.append(laspy.vlrs.known.WktCoordinateSystemVlr(wkt))
    header.global_encoding.value |= 0x19
    header.add_extra_dim(laspy.ExtraBytesParams("depth", "f8", no_data=[-99]))
    data = laspy.LasData(header)
    data.x, data.y, data.z = [1, 2], [3, 4], [5, 6]
    data.write(tmp_path / "source.las")
    io.write(path := tmp_path / f"between.{suffix}", io.read(tmp_path / "source.las"))
    io.write(path, io.read(path))
    assert max(map(len, path.read_bytes().splitlines())) < 1000
    io.write(tmp_path / "other.ply", io.read(path))
    io.write(tmp_path / "out.las", io.read(tmp_path / "other.ply"))
    again = laspy.read(tmp_path / "out.las").header
    assert again.vlrs.get("WktCoordinateSystemVlr")[0].string == wkt
    assert again.global_encoding.value == 0x19
    assert again.vlrs.get("ExtraBytesVlr")[0].extra_bytes_structs[0].no_data == [-99]


@pytest.mark.parametrize("suffix", ["csv", "tsv", "xyz", "pts"])
@pytest.mark.parametrize("names", [["0012", "2e3"], ["NA", "null"], ["", "7"], ["-", "nan"]])
def test_strings_that_look_like_numbers_come_back(tmp_path, suffix, names):
    io.write(path := tmp_path / f"pegs.{suffix}", {"positions": np.eye(2, 3), "name": names})
    assert io.read(path)["name"].tolist() == names


def test_numbers_stay_numbers_where_all_cells_are_quoted(tmp_path):
    assert io.read(saved(tmp_path, "a.csv", 'x,y,z,id\n"1","2","3","4"\n'))["id"].tolist() == [4]


def test_scan_angles_are_degrees_outside_las(tmp_path):
    cloud = las(tmp_path, 6, scan_angle=[-2500, 1])
    assert in_ply(tmp_path, cloud, "scan_angle") == ("double", [-15, 0.006])
    assert in_las(tmp_path, io.read(tmp_path / "out.ply"), "scan_angle") == [-2500, 1]
    assert in_ply(tmp_path, cloud, "scan_angle", raw_values=True) == ("short", [-2500, 1])
    assert in_las(tmp_path, io.read(tmp_path / "out.ply"), "scan_angle") == [-2500, 1]


@pytest.mark.parametrize("name", ["ScanAngleRank", "scan_angle"])
def test_degrees_become_the_steps_of_las(tmp_path, name):
    assert in_las(tmp_path, table(tmp_path, [name], [-15, 3]), "scan_angle") == [-2500, 500]
