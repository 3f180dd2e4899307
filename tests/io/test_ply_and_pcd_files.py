"""PLY, PCD and `.bin` files that are put together here byte by byte."""

import struct

import numpy as np
import pytest

from file_checks import assert_holds, assert_refused, saved
from strewn import io

POSITIONS = [[1.5, 2.0, -3.0], [4.0, 5.25, 6.0]]
XYZ = "property float x\nproperty float y\nproperty float z\n"
ORDERS = {"ascii": None, "binary_little_endian": "<", "binary_big_endian": ">"}


def ply(encoding, declarations, rows, newline="\n"):
    """`rows` are pairs of a `struct` format and its values."""
    header = f"ply\nformat {encoding} 1.0\ncomment by é\n{declarations}end_header\n"
    if encoding == "ascii":
        header += "".join(" ".join(map(str, values)) + "\n" for _, values in rows)
        rows = []
    body = b"".join(struct.pack(ORDERS[encoding] + kinds, *values) for kinds, values in rows)
    return header.replace("\n", newline).encode() + body


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ORDERS)
def test_the_vertices_of_a_mesh_are_found_among_its_other_elements(tmp_path, encoding, newline):
    declarations = (
        "element face 2\nproperty list uchar int vertex_indices\nproperty short kind\n"
        "element camera 1\nproperty double focus\n"
        "element vertex 2\nproperty int16 scalar_Intensity\nproperty float Z\nproperty double X\n"
        "property float32 Y\nproperty float nx\n"
        "element edge 1\nproperty list ushort uchar ends\n"
    )
    rows = [("B3ih", [3, 0, 1, 0, 9]), ("Bh", [0, 9]), ("d", [0.5])]
    rows += [("hfdff", [-7, z, x, y, 0.5]) for x, y, z in POSITIONS] + [("H2B", [2, 0, 1])]
    file = ply(encoding, declarations, rows, newline)
    cloud = io.read(saved(tmp_path, "mesh.ply", file))
    assert list(cloud) == ["positions", "intensity", "normal_x"]
    assert_holds(cloud, {"positions": POSITIONS, "intensity": [-7, -7], "normal_x": [0.5, 0.5]})
    assert cloud.omissions == []
    with pytest.warns(io.FileWarning, match="from 'edge' on"):
        assert_holds(io.read(saved(tmp_path, "mesh.ply", file.rstrip(b"\r\n")[:-1])), cloud)


@pytest.mark.parametrize("encoding", ORDERS)
def test_a_list_of_each_vertex_is_padded(tmp_path, encoding):
    declarations = f"element vertex 2\n{XYZ}property list uchar uint views\n"
    rows = [("3fB2I", [*POSITIONS[0], 2, 7, 8]), ("3fBI", [*POSITIONS[1], 1, 9])]
    cloud = io.read(saved(tmp_path, "dense.ply", ply(encoding, declarations, rows)))
    assert_holds(cloud, {"positions": POSITIONS, "views": [[7, 8], [9, 0]], "views_count": [2, 1]})


def test_text_keeps_the_digits_of_positions_declared_as_float(tmp_path):
    position = [665187.522077, 5648349.895035, 241.767693]
    path = saved(tmp_path, "a.ply", ply("ascii", f"element vertex 1\n{XYZ}", [("", position)]))
    assert io.read(path)["positions"].tolist() == [position]


@pytest.mark.parametrize("encoding", ORDERS)
@pytest.mark.parametrize(
    ("declarations", "cause"),
    [
        (f"element vertex 4000000000\n{XYZ}", "claims 4000000000 points"),
        (f"element vertex 1\n{XYZ}", "more"),
        (f"element vertex -2\n{XYZ}", "line 4 of the PLY header"),
        (
            f"element face 4000000000\nproperty list uchar int i\nelement vertex 2\n{XYZ}",
            "face|uint8",
        ),
        (f"element vertex 2\n{XYZ.replace('z', 'w')}", "none of the columns 'x, y, w' is z"),
        (f"element vertex 2\n{XYZ.replace('float', 'real')}", "line 5 of the PLY header"),
        (f"element face 2\n{XYZ}", "no vertex element"),
    ],
)
def test_a_lying_ply_header_is_refused(tmp_path, encoding, declarations, cause):
    file = ply(encoding, declarations, [("3f", position) for position in POSITIONS])
    assert_refused(saved(tmp_path, "bad.ply", file), cause)


def test_written_ply_uses_the_names_and_types_that_other_readers_know(tmp_path):
    source = saved(tmp_path, "a.ply", ply("ascii", f"element vertex 1\n{XYZ}", [("", [1, 2, 3])]))
    with pytest.warns(io.FileWarning, match="'my label' is written as 'my_label'"):
        io.write(source, io.read(source) | {"normal_x": np.float32([0.1]), "my label": [7]})
    declarations = f"element vertex 1\n{XYZ}property float nx\nproperty int my_label\n"
    assert source.read_bytes() == ply("ascii", declarations, [("", [1.0, 2.0, 3.0, 0.1, 7])])


PCD = (
    "# .PCD v0.7\nVERSION 0.7\nFIELDS X Y Z _ rgb ReturnNumber fpfh\nSIZE 4 4 8 1 4 1 2\n"
    "TYPE F F F U F U I\nCOUNT 1 1 1 3 1 1 2\nWIDTH 1\nHEIGHT 2\nVIEWPOINT 1 2 3 1 0 0 0\n"
    "POINTS 2\nDATA {}\n"
)
PCD_TYPES = ["<f4", "<f4", "<f8", "3u1", "<u4", "u1", "2<i2"]
PCD_ROWS = [
    (*POSITIONS[0], [0] * 3, 0x4080E0, 1, [5, -6]),
    (*[np.nan] * 3, [0] * 3, 0x010203, 2, [7, 8]),
]


def pcd(encoding, padding=True):
    rows = np.array(PCD_ROWS, ",".join(PCD_TYPES).replace("2<", "<2"))
    columns = [rows[name] for name in rows.dtype.names if padding or name != "f3"]
    if encoding == "ascii":
        columns = [column.view("<f4") if column.dtype == "<u4" else column for column in columns]
        lines = [
            " ".join(str(value) for cell in row for value in np.ravel(cell))
            for row in zip(*columns, strict=True)
        ]
        body = "\n".join(lines).encode()
    elif encoding == "binary":
        body = rows.tobytes()
    else:
        data = b"".join(column.tobytes() for column in columns)
        coded = b"".join(bytes([0, byte]) for byte in data)
        body = struct.pack("<2I", len(coded), len(data)) + coded
    return PCD.format(encoding).encode() + body


@pytest.mark.parametrize("padding", [True, False])
@pytest.mark.parametrize("encoding", ["ascii", "binary", "binary_compressed"])
def test_an_organised_pcd_with_padding_and_packed_colour(tmp_path, encoding, padding):
    expected = {
        "positions": [POSITIONS[0], [np.nan] * 3],
        "red": [0x40, 1],
        "green": [0x80, 2],
        "blue": [0xE0, 3],
        "return_number": [1, 2],
        "fpfh": [[5, -6], [7, 8]],
    }
    cloud = io.read(saved(tmp_path, "in.pcd", pcd(encoding, padding)))
    assert list(cloud) == list(expected)
    assert_holds(cloud, expected)
    io.write(tmp_path / "out.pcd", cloud)
    written = (tmp_path / "out.pcd").read_bytes()
    assert b"FIELDS x y z rgb return_number fpfh\n" in written
    assert b"WIDTH 1\nHEIGHT 2\nVIEWPOINT 1 2 3 1 0 0 0\n" in written


def test_pcd_keywords_in_lower_case_with_the_optional_ones_missing(tmp_path):
    path = saved(
        tmp_path, "a.PCD", "fields x y z\r\npoints 2\r\ndata ASCII\r\n1.5 2 -3\r\n4 5.25 6"
    )
    assert io.read(path)["positions"].tolist() == POSITIONS


@pytest.mark.parametrize(
    ("x", "size", "encoding"), [(0.5, 4, "binary"), (0.1, 4, "ascii"), (6277548.17, 8, "ascii")]
)
def test_pcd_positions_are_exact_in_a_form_that_open3d_reads(tmp_path, x, size, encoding):
    io.write(tmp_path / "a.pcd", {"positions": [[x, 0, 0]]})
    assert f"SIZE {size} {size} {size}\n".encode() in (tmp_path / "a.pcd").read_bytes()
    assert f"DATA {encoding}\n".encode() in (tmp_path / "a.pcd").read_bytes()
    assert io.read(tmp_path / "a.pcd")["positions"].tolist() == [[x, 0, 0]]


def test_ply_stores_the_largest_integers_as_halves(tmp_path):
    io.write(tmp_path / "a.ply", {"positions": [[1, 2, 3]], "t": [5 - 2**60]})
    declarations = f"element vertex 1\n{XYZ}property uint t[low]\nproperty int t[high]\n"
    expected = ply("binary_little_endian", declarations, [("3fIi", [1, 2, 3, 5, -(2**28)])])
    assert (tmp_path / "a.ply").read_bytes() == expected.replace("comment by é\n".encode(), b"")


def test_lzf_copies_may_overlap_themselves(tmp_path):
    coded = b"\x03" + struct.pack("<f", 1.5) + b"\xe0\x23\x03"
    header = b"FIELDS x y z\nPOINTS 4\nDATA binary_compressed\n" + struct.pack(
        "<2I", len(coded), 48
    )
    assert (
        io.read(saved(tmp_path, "a.pcd", header + coded))["positions"].tolist() == [[1.5] * 3] * 4
    )
    assert_refused(saved(tmp_path, "a.pcd", header + coded[:-1] + b"\x04"), "data is corrupt")


@pytest.mark.parametrize("encoding", ["ascii", "binary", "binary_compressed"])
@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (b" 2\nVIEWPOINT 1 2 3 1 0 0 0\nPOINTS 2", b" 4000000000", "claims 4000000000 points"),
        (b"POINTS 2", b"POINTS 4000000000", "WIDTH times HEIGHT is 2"),
        (b"SIZE 4 4", b"SIZE 4", "SIZE has 6 entries"),
        (b"SIZE 4", b"SIZE 3", "field 'X' cannot have"),
        (b"1 1 2\n", b"1 1 2000000000\n", "field 'fpfh' cannot have"),
        (b"DATA ", b"DATA un", "line 11 of the PCD header"),
    ],
)
def test_a_lying_pcd_header_is_refused(tmp_path, encoding, old, new, cause):
    assert_refused(saved(tmp_path, "bad.pcd", pcd(encoding).replace(old, new)), cause)


def sweep(width):
    """A ring of a spinning sensor, in a number of rows that any width divides."""
    angle = np.linspace(0, 6, 840)
    columns = [
        20 * np.cos(angle),
        20 * np.sin(angle),
        angle / 9 - 2,
        angle / 6,
        np.arange(840) % 32,
        angle,
    ]
    return np.stack(columns[:width], 1).astype("<f4")


@pytest.mark.parametrize(("name", "width"), [("a.bin", 4), ("a.pcd.bin", 5), ("renamed.BIN", 5)])
def test_kitti_and_nuscenes_sweeps_are_told_apart(tmp_path, name, width):
    rows = sweep(width)
    cloud = io.read(saved(tmp_path, name, rows.tobytes()))
    assert list(cloud) == ["positions", "intensity", "ring"][: width - 2]
    np.testing.assert_array_equal(np.column_stack(list(cloud.values())), rows)
    io.write(tmp_path / "out.bin", cloud, format="kitti" if width == 4 else "nuscenes")
    assert (tmp_path / "out.bin").read_bytes() == rows.tobytes()


@pytest.mark.parametrize("width", [3, 6])
def test_a_sweep_of_another_width_needs_its_columns_named(tmp_path, width):
    path = saved(tmp_path, "a.bin", sweep(width).tobytes())
    assert_refused(path, f"seem to have {width} values.*`columns`")
    cloud = io.read(path, columns=["x", "y", "z", "_", "_", "_"][:width])
    assert list(cloud) == ["positions"]
    np.testing.assert_array_equal(cloud["positions"], sweep(3))


def test_bytes_that_are_no_sweep_are_refused(tmp_path):
    assert_refused(saved(tmp_path, "a.bin", np.random.default_rng(0).bytes(1600)), "not those of")
    assert_refused(saved(tmp_path, "a.bin", sweep(4).tobytes()[:-3]), "not whole rows of 4")


@pytest.mark.parametrize(
    ("cloud", "cause"),
    [
        ({"positions": POSITIONS, "classification": [1, 2]}, "would lose 'classification'"),
        ({"positions": [[6277548.17, 0, 0]]}, "would round the coordinate 6277548.17"),
    ],
)
def test_a_sweep_is_not_written_at_a_loss(tmp_path, cloud, cause):
    with pytest.raises(ValueError, match=cause):
        io.write(tmp_path / "a.bin", cloud)


MESH = (
    f"element camera 1\nproperty double focus\nelement vertex 2\n{XYZ}"
    "element Face 2\nproperty list uchar int vertex_indices\nproperty float area\n"
)


def mesh(encoding):
    rows = [("d", [0.1]), *[("3f", position) for position in POSITIONS]]
    return ply(encoding, MESH, [*rows, ("B3if", [3, 0, 1, 0, 0.25]), ("Bf", [0, -1.5])])


@pytest.mark.parametrize("source", ORDERS)
def test_a_mesh_is_written_whole_in_every_encoding(tmp_path, source):
    cloud = io.read(saved(tmp_path, "mesh.ply", mesh(source)))
    for option, encoding in zip(["ascii", "binary", "big_endian"], ORDERS, strict=True):
        io.write(tmp_path / "copy.ply", cloud, encoding=option)
        assert (tmp_path / "copy.ply").read_bytes() == mesh(encoding)


@pytest.mark.parametrize("rows", [[0], [1, 0]])
def test_faces_are_not_written_around_other_vertices(tmp_path, rows):
    path = saved(tmp_path, "mesh.ply", mesh("ascii"))
    cloud = io.read(path).select(rows)
    with pytest.raises(ValueError, match=r"would lose .*the 2 of 'Face'"):
        io.write(path, cloud)
    assert path.read_bytes() == mesh("ascii")
    with pytest.warns(io.FileWarning) as warnings:
        io.write(tmp_path / "part.ply", cloud)
    assert any("2 of 'Face'" in str(warning.message) for warning in warnings)
    assert b"Face" not in (tmp_path / "part.ply").read_bytes()


@pytest.mark.parametrize(
    ("name", "file", "lost"),
    [("a.ply", mesh("ascii"), "2 of 'Face'"), ("a.pcd", pcd("binary"), "viewpoint")],
)
def test_what_another_format_cannot_hold_is_reported(tmp_path, name, file, lost):
    with pytest.warns(io.FileWarning) as warnings:
        io.write(tmp_path / "a.csv", io.read(saved(tmp_path, name, file)))
    assert any(lost in str(warning.message) for warning in warnings)


@pytest.mark.parametrize(
    ("file", "lost"),
    [
        (mesh("ascii").replace(b"0.25", b"0.25 200 200"), "values of 'Face'"),
        (mesh("ascii").replace(b"Face 2", b"Face 1"), "the text '0 -1.5'"),
        (mesh("ascii").replace(b"Face 2", b"Face 4000000000"), "from 'Face' on"),
        (mesh("ascii").replace(b"Face 2", b"Face many"), "from 'Face' on"),
        (mesh("ascii").replace(b"float area", b"string area"), "from 'Face' on"),
        (mesh("ascii").replace(b"area", b"ar\xe9a"), "not UTF-8"),
        (mesh("binary_big_endian").replace(b"Face 2", b"Face 1"), "5 bytes"),
        (mesh("binary_little_endian") + b"signed", "6 bytes"),
        (pcd("binary") + b"signed", "6 bytes"),
        (pcd("binary_compressed") + b"signed", "6 bytes"),
        (pcd("ascii") + b"\n# the end\n", "the text '# the end'"),
    ],
    ids=range(11),
)
def test_a_flaw_outside_the_points_costs_none_of_them(tmp_path, file, lost):
    path = saved(tmp_path, "a.ply" if file.startswith(b"ply") else "a.pcd", file)
    with pytest.warns(io.FileWarning, match=lost):
        cloud = io.read(path)
    assert len(cloud["positions"]) == 2
    assert cloud["positions"][0].tolist() == POSITIONS[0]
    with pytest.raises(ValueError, match=lost):
        io.write(path, cloud)
    assert path.read_bytes() == file


def test_the_zeros_that_pcl_pads_with_are_no_loss(tmp_path):
    cloud = io.read(saved(tmp_path, "a.pcd", pcd("binary_compressed") + bytes(3000)))
    assert cloud.omissions == []


def test_comments_keep_their_bytes_in_a_form_that_others_read(tmp_path):
    comments = b"comment TextureFile  caf\xe9 1.png \nobj_info 3\ncomment\nMade by hand\n"
    file = mesh("ascii").replace("comment by é\n".encode(), comments)
    io.write(tmp_path / "b.ply", io.read(saved(tmp_path, "a.ply", file)), encoding="ascii")
    expected = file.replace(b"comment\nMade", b"comment \ncomment Made")
    assert (tmp_path / "b.ply").read_bytes() == expected


def test_names_cannot_break_a_header(tmp_path):
    columns = {"höhe": [1], "a\nend_header": [2], "a b": [3], "a_b": [4], "n" * 300: [5], "5%": [6]}
    with pytest.warns(io.FileWarning, match="is written as"):
        io.write(tmp_path / "a.ply", {"positions": [[1, 2, 3]]} | columns, encoding="ascii")
    lines = (tmp_path / "a.ply").read_text("ascii").splitlines()
    names = ["h%C3%B6he", "a_end-header", "a_b", "a_b_2", "n" * 255, "5%"]
    assert lines[6:-2] == [f"property int {name}" for name in names]
    assert io.read(tmp_path / "a.ply")["höhe"].tolist() == [1]


def test_a_colour_declared_as_a_float_may_be_written_as_an_integer(tmp_path):
    file = f"FIELDS x y z rgb\nPOINTS 2\nDATA ascii\n1 2 3 0\n4 5 6 {0x4080E0}\n"
    cloud = io.read(saved(tmp_path, "a.pcd", file))
    assert [cloud[name][1] for name in ("red", "green", "blue")] == [0x40, 0x80, 0xE0]
