"""A table that is written again keeps what was typed, and says so where it cannot."""

import csv
import pickle

import numpy as np
import pytest

from file_checks import assert_holds, saved
from strewn import io

pytestmark = pytest.mark.filterwarnings("error::strewn.io.FileWarning")

NAMES = "name,x,y,z\n0012,1.50,2,3\n1.10,2.5e0,2,3\n1.1,+3.5,2,3\n2E3,4.5,2,03\n"


def labelled(path, **options):
    cloud = io.read(path, **options)
    cloud["classification"] = np.arange(len(cloud["positions"]), dtype=np.uint8) + 5
    io.write(path, cloud)
    return path.read_bytes()


def rewritten(folder, text, change, target="out.csv", source="in.csv"):
    io.write(folder / target, change(io.read(saved(folder, source, text))))
    return (folder / target).read_bytes().decode()


# In each table, « and » enclose what labelling adds.
TABLES = {
    "digits.csv": "name,x,y,z«,classification»\n0012,1.50,2,3«,5»\n1.10,2E3,NA,-0«,6»\n",
    "semicolons.csv": "Nr; Northing; Easting;H (m)«;classification»\r\n7; 1.234,50; 2;3«;5»\r\n",
    "no last newline.csv": 'x,y,z,n«,classification»\r1,2,3,"a"«,5»\r4,5,6, b«,6» ',
    "asides.csv": "\ufeffSite 4,,\n\nx,y,z«,classification»\nm,m,m«,»\n1,2,3«,5»\n# moved\n\n"
    "4,5,6«,6»\nTotal,7,9«,»\n\n",
    "marks.csv": "id,x,y,z«,classification»\n#12,1,2,3«,5»\n%a,1,2,3«,6»\nB,1,2,3«,7»\n"
    "//c,1,2,3«,8»\n#N/A,1,2,3«,9»\nTotal,7,8,9«,10»\n",
    "only marks.csv": "id,x,y,z«,classification»\n#1,1,2,3«,5»\n#2,4,5,6«,6»\n",
    "marks.xyz": "id x y z« classification»\n#1 1 2 3« 5»\n# set up again\nB 4 5 6« 6»\n",
    "no position.csv": "id,x,y,z«,classification»\nlost,,,«,5»\nB,4,5,6«,6»\n",
    "dittos.csv": 'x,y,z,n«,classification»\n1,2,3,a«,5»\n1,2,3,"«,6»\n1,2,3,"«,7»\n1,2,3,6"«,8»\n',
    "first dittos.csv": 'n,x,y,z«,classification»\na,1,2,3«,5»\n",1,2,3«,6»\n",1,2,3«,7»\n',
    "quote in a comment.csv": 'x,y,z,n«,classification»\n# a,"b\n1,2,3,a«,5»\n1,2,3,6"«,6»\n',
    "breaks.csv": 'x,y,z,"a\nb",c«,classification»\n1,2,3,"d\r\ne\x0b",""""«,5»\n',
    "formulas.csv": "x,y,z,=n«,classification»\n1,2,3,=A1«,5»\n4,5,6,@home«,6»\n",
    "last delimiter.csv": "x,,y,z«,classification»,\n1,,2,3«,5»,\n",
    "short rows.csv": "x,y,z,n«,classification»\n1,2,3,a«,5»\n4,5,6«,,6»\n",
    "joined.csv": "\ufeffx,y,z«,classification»\n1,2,3«,5»\n"
    "\ufeffx,y,z«,classification»\n4,5,6«,6»\n",
    "joined.xyz": "\ufeff«# x y z classification\n»1 2 3« 5»\n\ufeff4 5 6« 6»\n",
    "no header.csv": "«x,y,z,classification\n»1.0,2.00,3«,5»\n",
    "aligned.xyz": "//X [m]  Y [m]  Z [m]« classification»\n  1.0   2.0\t3.0« 5»\n",
    "scans.pts": "1« # x y z intensity classification»\n1 2 3 -9«\t5»\n1\n4 5 6 -8«\t6»\n",
}


def before_and_after(table):
    parts = table.replace("»", "«").split("«")
    return "".join(parts[::2]), "".join(parts)


@pytest.mark.parametrize("name", TABLES)
def test_labelling_only_adds_a_column(tmp_path, name):
    before, after = before_and_after(TABLES[name])
    path = saved(tmp_path, name, before)
    positions = io.read(path)["positions"]
    assert labelled(path).decode() == after
    assert_holds(io.read(path), {"positions": positions})
    assert labelled(path).decode() == after


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-16-le", "utf-16-be"])
def test_any_encoding_keeps_its_bytes(tmp_path, encoding):
    mark = "\ufeff" if "16" in encoding else ""
    table = mark + "Relevé\nx;y;z;Espèce«;classification»\n1,5;2;3;Forêt €«;5»\n"
    before, after = (text.encode(encoding) for text in before_and_after(table))
    assert labelled(saved(tmp_path, "a.csv", before)) == after


def test_bytes_that_are_not_utf_8_survive_python_and_other_tables(tmp_path):
    cloud = io.read(saved(tmp_path, "a.csv", b"x,y,z,esp\xe8ce\n1,2,3,ch\xeane\n"))
    assert list(cloud) == ["positions", r"esp\xe8ce"]
    assert cloud[r"esp\xe8ce"][0].encode("utf-8", "surrogateescape").decode("cp1252") == "chêne"
    io.write(tmp_path / "b.tsv", pickle.loads(pickle.dumps(cloud)))
    assert (tmp_path / "b.tsv").read_bytes() == b"x\ty\tz\tesp\xe8ce\n1\t2\t3\tch\xeane\n"
    io.write(tmp_path / "c.csv", dict(cloud))
    assert (tmp_path / "c.csv").read_bytes().endswith(b",ch\xeane\n")


def test_a_changed_value_gets_a_new_cell_in_the_tables_notation(tmp_path):
    def change(cloud):
        cloud["positions"][1, 0] = 0.25
        return cloud | {"classification": [2, 6], "n": ["a", "=b;"], "w": [0.5, 1.0]}

    text = "Class;X;Y;Z;n\n02;1,50;2;3;a\n02;2,50;2;3;b\n"
    assert rewritten(tmp_path, text, change) == (
        'Class;X;Y;Z;n;w\n02;1,50;2;3;a;0,5\n6;0,25;2;3;"\'=b;";1,0\n'
    )


@pytest.mark.parametrize("rows", [[3, 2, 1, 0], [0, 2, 1, 3], [2], [1, 1, 0], []], ids=str)
def test_selected_rows_take_their_own_cells(tmp_path, rows):
    header, *lines = NAMES.splitlines(keepends=True)
    expected = header + "".join(lines[row] for row in rows)
    assert rewritten(tmp_path, NAMES, lambda cloud: cloud.select(np.array(rows, int))) == expected


def test_moved_points_keep_their_names_unless_those_are_in_doubt(tmp_path):
    def names(rows):
        def change(cloud):
            return (cloud | {"positions": cloud["positions"] + 1}).select(rows)

        return [line.split(",")[0] for line in rewritten(tmp_path, NAMES, change).split()[1:]]

    assert names([0, 1, 2, 3]) == ["0012", "1.10", "1.1", "2E3"]
    assert names([3, 2, 1, 0]) == ["2E3", "1.1", "1.1", "0012"]


def test_a_removed_column_takes_its_name_and_unit_along(tmp_path):
    def change(cloud):
        del cloud["id"], cloud["t"]
        return cloud

    text = "id,x,t,y,z\n,m,s,m,m\n01,1.0,7,2,3\n"
    assert rewritten(tmp_path, text, change) == "x,y,z\nm,m,m\n1.0,2,3\n"


def test_a_count_follows_a_selection(tmp_path):
    text = "2\n1 2 3\n4 5 6\n1\n7 8 9\n"
    kept = rewritten(tmp_path, text, lambda cloud: cloud.select([2]), "b.pts", "a.pts")
    assert kept == "1\n7 8 9\n"


def test_another_kind_of_table_gets_the_digits_in_its_own_layout(tmp_path):
    text = "Nr;Northing;Easting;H;n\n007;1.234,50;2;3;=a b\n"
    assert rewritten(tmp_path, text, io.Cloud, "b.tsv") == (
        'Nr\tNorthing\tEasting\tH\tn\n007\t1234.50\t2\t3\t"=a b"\n'
    )
    assert rewritten(tmp_path, text, io.Cloud, "b.xyz") == '# x y z Nr n\n2 1234.50 3 007 "=a b"\n'


@pytest.mark.parametrize(
    ("text", "change", "lost"),
    [
        ("x,y,z\n1,2,3\n4,5,6\nTotal,7,9\n", lambda cloud: cloud.select([0]), "totals"),
        ("x,y,z\n1,2,3\nSum,2,3\n", lambda cloud: cloud | {"positions": [[1, 2, 4]]}, "totals"),
        ("x,y,z\n1,2,3\n# next\n4,5,6\n", lambda cloud: cloud.select([1, 0]), "comments"),
    ],
)
def test_what_no_longer_holds_is_reported_and_spares_the_input(tmp_path, text, change, lost):
    cloud = change(io.read(path := saved(tmp_path, "a.csv", text)))
    with pytest.raises(ValueError, match=lost):
        io.write(path, cloud)
    assert path.read_text() == text
    with pytest.warns(io.FileWarning, match=lost):
        io.write(tmp_path / "b.csv", cloud)
    assert_holds(io.read(tmp_path / "b.csv"), cloud)


@pytest.mark.parametrize("target", ["b.tsv", "b.ply"])
def test_a_title_that_another_format_drops_is_reported(tmp_path, target):
    cloud = io.read(saved(tmp_path, "a.csv", "North field\nx,y,z\n1,2,3\n"))
    with pytest.warns(io.FileWarning, match="titles"):
        io.write(tmp_path / target, cloud)


@pytest.mark.parametrize(
    ("text", "options", "lost"),
    [
        ("9,1,2,3\n", {"columns": "_,x,y,z"}, "`columns`"),
        ("9 9\n1,2,3\n", {"skip": 1}, "`skip`"),
        ('x,y,z,n\n1,2,3,"oak\n4,5,6,elm\n7,8,9,6"\n', {}, "line 2 to line 4"),
    ],
)
def test_what_was_not_read_spares_the_input(tmp_path, text, options, lost):
    with pytest.warns(io.FileWarning, match=lost):
        cloud = io.read(path := saved(tmp_path, "a.csv", text), **options)
    with pytest.raises(ValueError, match=lost):
        io.write(path, cloud)
    assert path.read_text() == text


@pytest.mark.parametrize(
    ("text", "remark"),
    [
        ("x,y,z\n1,2,3\n#7,8,9\n4,5,6\n", "line 3 .* comment"),
        ("x,y,z\n1,2,3\n#NV,8,9\n4,5,6\n", "line 3 .* comment"),
        ("n,x,y,z\n# a,7,8,9\nb,1,2,3\nc,4,5,6\n", "line 2 .* comment"),
        ("n,x,y,z\nb,1,2,3\nc,4,5,6\nTotal,5,7,9\n", "line 4 .* totals"),
    ],
)
def test_a_line_that_could_be_a_point_and_is_not_is_remarked_on(tmp_path, text, remark):
    with pytest.warns(io.FileWarning, match=remark):
        cloud = io.read(saved(tmp_path, "a.csv", text))
    assert cloud["positions"].tolist() == [[1, 2, 3], [4, 5, 6]] and not cloud.omissions


def test_an_overruled_header_stays_only_in_its_own_file(tmp_path):
    path = saved(tmp_path, "a.csv", "Hoch;Rechts;Kote\n1;2;3\n")
    with pytest.warns(io.FileWarning, match="own names"):
        io.write(tmp_path / "b.csv", io.read(path, columns="y,x,z"))
    assert (tmp_path / "b.csv").read_text() == "y;x;z\n1;2;3\n"
    assert labelled(path, columns="y,x,z") == b"Hoch;Rechts;Kote;classification\n1;2;3;5\n"


@pytest.mark.parametrize(("suffix", "delimiter"), [("csv", ","), ("tsv", "\t")])
def test_other_text_is_no_formula(tmp_path, suffix, delimiter):
    risky, plain = ["=1+1", "+A1", "-A1", "@SUM(A1)", "\t=1", " =1"], ["-5", "-", "a=b"]
    io.write(path := tmp_path / f"a.{suffix}", {"positions": np.ones((9, 3)), "=n": risky + plain})
    column = [row[3] for row in csv.reader(path.read_text().splitlines(), delimiter=delimiter)]
    assert column == ["'" + text for text in ["=n", *risky]] + plain
    assert list(io.read(path)) == ["positions", "=n"]


@pytest.mark.parametrize("suffix", ["csv", "tsv", "xyz", "pts"])
@pytest.mark.parametrize("points", [1, 3])
def test_any_name_survives_a_header(tmp_path, suffix, points):
    marks = ["[dB]", "(m)", "#", "% wet", "//", "a,", "b;c", "d|e", "f\tg", "h\r\ni", " j ", "_"]
    for names in (marks, ["450", "550.5", "1e3", "nan"], ["'k'", '"', "-l", "m\x0b", "X (m)"]):
        cloud = {"positions": np.arange(points * 3.0).reshape(-1, 3)}
        cloud |= {name: np.arange(points) + number for number, name in enumerate(names)}
        io.write(tmp_path / f"a.{suffix}", cloud)
        again = io.read(tmp_path / f"a.{suffix}")
        assert list(again) == list(cloud)
        assert_holds(again, cloud)


def test_one_long_string_widens_no_other_row(tmp_path):
    text = "x,y,z,note,code\n1,2,3," + "a" * 1000 + ",p\n" + "1,2,3,b,q\n" * 5000
    cloud = io.read(saved(tmp_path, "a.csv", text))
    assert cloud["note"].nbytes <= 8 * 5001 and cloud["code"].dtype == "U1"
    assert (cloud["note"] == "b").sum() == 5000 and cloud["note"][0] == "a" * 1000
    io.write(tmp_path / "b.csv", dict(cloud))
    assert_holds(io.read(tmp_path / "b.csv"), cloud)


def test_a_binary_format_gets_strings_padded(tmp_path):
    io.write(tmp_path / "a.ply", io.read(saved(tmp_path, "a.csv", "x,y,z,n\n1,2,3,abc\n4,5,6,d\n")))
    assert io.read(tmp_path / "a.ply")["n"].tobytes() == b"abcd\0\0"


@pytest.mark.parametrize("seed", range(30))
def test_edited_tables_read_back_as_the_cloud(tmp_path, seed):
    rng = np.random.default_rng(seed)
    delimiter, end = rng.choice([",", ";", "\t", " "]), rng.choice(["\n", "\r\n"])
    numbers, words = ["1", "01", "1.0", "1.50", "-2e1", '"3"'], ["a", "#b", '"c d"', '"e\nf"', '6"']
    rows = [[rng.choice(words), *rng.choice(numbers, 4)] for _ in range(12)]
    text = "".join(delimiter.join(row) + end for row in [["n", "Z", "v", "Y", "X"], *rows])
    cloud = io.read(saved(tmp_path, "a.csv", text))
    assert len(cloud["positions"]) == 12
    cloud["positions"][rng.random((12, 3)) < 0.2] = 0.125
    cloud["v"] = np.where(rng.random(12) < 0.3, 1.5, cloud["v"])
    cloud = cloud.select(rng.permutation(12)[: rng.integers(10, 14)] if seed % 2 else slice(None))
    for name in ("b.csv", "b.tsv", "b.xyz", "b.pts"):
        io.write(tmp_path / name, cloud)
        assert_holds(io.read(tmp_path / name), cloud)
