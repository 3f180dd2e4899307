"""Tables of points, as people and their programs save them."""

import numpy as np
import pytest

from file_checks import assert_holds, assert_refused, saved
from strewn import io

HEADER = "x,y,z,intensity\n"
ROWS = (
    "289814.15,4320978.61,-170.76,0\n289814.64,4320978.84,0.125,1200\n289815,4320979.06,170.7,2\n"
)
CLEAN = HEADER + ROWS
EXPECTED = {
    "positions": [
        [289814.15, 4320978.61, -170.76],
        [289814.64, 4320978.84, 0.125],
        [289815, 4320979.06, 170.7],
    ],
    "intensity": [0, 1200, 2],
}


def each_cell(change, delimiter=",", text=CLEAN):
    return "".join(
        delimiter.join(map(change, line.split(","))) + "\n" for line in text.splitlines()
    )


def grouped(mark, decimal):
    marks = str.maketrans({",": mark, ".": decimal})
    return lambda cell: (
        cell
        if cell.isalpha()
        else '"' + f"{float(cell):,}".removesuffix(".0").translate(marks) + '"'
    )


VARIANTS = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace(",", " "),
    "aligned with spaces": each_cell(lambda cell: cell.rjust(14), ""),
    "aligned with tabs": each_cell(lambda cell: cell + "\t" * (len(cell) < 8), "\t", ROWS),
    "spaces and tabs": ROWS.replace(",4", " 4").replace(",", "\t"),
    "a space after each comma": CLEAN.replace(",", ", "),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "decimal commas between tabs": CLEAN.replace(",", "\t").replace(".", ","),
    "decimal commas between spaces": ROWS.replace(",", " ").replace(".", ","),
    "decimal commas in quotes": each_cell(lambda cell: f'"{cell.replace(".", ",")}"'),
    "thousands in commas": each_cell(grouped(",", ".")),
    "thousands in points": each_cell(grouped(".", ","), ";"),
    "thousands in spaces": each_cell(grouped(" ", ","), "\t"),
    "a byte-order mark": "\ufeff" + CLEAN,
    "a byte-order mark and no header": "\ufeff" + ROWS,
    "UTF-16": CLEAN.encode("utf-16"),
    "a title in Latin-1": ("Relevé\n" + CLEAN).encode("latin-1"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.rstrip(),
    "quotes": each_cell('"{}"'.format),
    "upper case": CLEAN.upper(),
    "no header": ROWS,
    "units in the header": "X (m),Y [m],Z_m,Intensity\n" + ROWS,
    "units between spaces": "X [m] Y [m] Z [m] Intensity\n" + ROWS.replace(",", " "),
    "a row of units": HEADER + "m,m,m,\n" + ROWS,
    "surveyors' names": "Easting,Northing,Elevation,Intensity\n" + ROWS,
    "CloudCompare's header": "//X,Y,Z,Intensity\n3\n" + ROWS,
    "NumPy's header": "# x y z intensity\n" + ROWS,
    "a header with another delimiter": HEADER + ROWS.replace(",", " "),
    "a row of totals": CLEAN + "Total,12962936.51,0.065,1202\n",
    "another order": "".join(",".join(line.split(",")[::-1]) + "\n" for line in CLEAN.split()),
    "a title": "Survey of 12 May 2024, north field\n\n" + CLEAN,
    "a padded title and no header": "Survey,,,\n,,,\n" + ROWS,
    "a title of four words": "Scan of the north\n" + ROWS.replace(",", " "),
    "a title that names the axes": "Points as x y z and intensity\n" + ROWS.replace(",", " "),
    "metadata": "Date,2024-05-12\nOrigin,1,2,3\nEPSG,2154\n" + CLEAN,
    "Excel's hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "a count": "3\n" + CLEAN,
    "a padded count": "3,,,\n" + ROWS,
    "a count for each scan": "1\n" + ROWS.replace(",0\n", ",0\n2\n").replace(",", " "),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n  \n,,,\n"),
    "comments": "# 1 2 3\n" + CLEAN.replace(",0\n", ",0\n# 4,5,6,7\n"),
    "a delimiter after each row": CLEAN.replace("\n", ",\n"),
    "a delimiter after each row and no header": ROWS.replace("\n", ",\n"),
    "a delimiter after the header": "x,y,z,intensity,\n" + ROWS,
    "exponents": HEADER + each_cell(lambda cell: f"{float(cell):+.12E}", text=ROWS),
    "a typographic minus": CLEAN.replace("-", "\u2212"),
}


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.filterwarnings("ignore:.*but is a comment")
def test_a_variant_gives_the_same_cloud_as_the_clean_file(tmp_path, variant):
    cloud = io.read(saved(tmp_path, "points.csv", VARIANTS[variant]))
    assert list(cloud) == list(EXPECTED)
    assert_holds(cloud, EXPECTED)


@pytest.mark.parametrize(
    ("text", "cause", "options", "first"),
    [
        (
            "1,234;2,345;3,456\n",
            "line 1: .*'1,234'.*`decimal`",
            {"decimal": ","},
            [1.234, 2.345, 3.456],
        ),
        ("1,234;2,345;3,456\n", "`decimal`", {"decimal": "."}, [1234, 2345, 3456]),
        ("a,b,c\n1,2,3\n", "is x.*`columns`", {"columns": "z,y,x"}, [3, 2, 1]),
        ("x y intensity\n1 2 3\n", "is z.*`columns`", {"columns": ["x", "y", "z"]}, [1, 2, 3]),
        (
            "1,.5,.6,.7\n2,.1,.2,.3\n",
            "numbers.*`columns`",
            {"columns": "id,y,x,z"},
            [0.6, 0.5, 0.7],
        ),
        ("9,.5,.6,.7\n2,.1,.2,.3\n", "`columns`", {"columns": "id,x,y,z"}, [0.5, 0.6, 0.7]),
        ("9 .5 .6 7\n2 .1 .2 3\n", "`columns`", {"columns": "id,x,y,z"}, [0.5, 0.6, 7]),
        ("1 5 6 7\n2 1 2 3\n3 4 4 4\n", "`columns`", {"columns": "id,x,y,z"}, [5, 6, 7]),
        ("0.1 5 6 7.5\n0.2 1 2 3\n", "times.*`columns`", {"columns": "t,x,y,z"}, [5, 6, 7.5]),
        ("1600000000.5 5 6 7\n", "times.*`columns`", {"columns": "t,x,y,z"}, [5, 6, 7]),
        ("Zeit Rechts Hoch Kote\n.5 1 2 3\n", "`columns`", {"columns": "t,x,y,z"}, [1, 2, 3]),
        ("Hoch Rechts Kote\nm m m\n1 2 3\n", "Hoch.*`columns`", {"columns": "y,x,z"}, [2, 1, 3]),
        ("# stamp tx ty tz\n.5 1 2 3\n", "`columns`", {"columns": "t,x,y,z"}, [1, 2, 3]),
        ("# zeit rechts hoch kote\n.5 1 2 3\n", "`columns`", {"columns": "t,x,y,z"}, [1, 2, 3]),
        ("640 480\n1 2 3\n4 5 6\n", "line 1: .*`skip`", {"skip": 1}, [1, 2, 3]),
        ("2024\n1 2 3\n", "claims 2024 points, but has 1.*`skip`", {"skip": 1}, [1, 2, 3]),
        ("1:2:3\n", "`delimiter`", {"delimiter": ":"}, [1, 2, 3]),
    ],
)
def test_an_ambiguous_file_names_the_option_that_settles_it(tmp_path, text, cause, options, first):
    path = saved(tmp_path, "points.txt", text)
    assert_refused(path, cause)
    assert io.read(path, **options)["positions"][0].tolist() == first


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CLEAN + "1,2", "line 5: '1,2' has 2 values, but there are 4 columns"),
        (CLEAN + "1,2,3,4,5\n", "line 5: .* has 5 values"),
        (CLEAN.replace("\n", "\r\n") + "1,2,3 m,4", "line 5: '3 m' in column 'z' is not a number"),
        (CLEAN + "1,2,3,high\n", "line 5: 'high' in column 'intensity'"),
        (CLEAN + "East,2,3,4\n", "line 5: 'East' in column 'x'"),
        (CLEAN + "#VALUE!,2,3,4\n", "line 5: '#VALUE!' in column 'x'"),
        (CLEAN + '1,2,"170,760",4\n', "line 5: '170,760' .* another decimal mark"),
        ("1.5 oops 3\n4 5 6\n7 8 9\n", "line 1: 'oops' in column 'y'"),
        ("1.5 2 3\n4 5 6\n7 8 9\n# x y z\n1 2", "line 5"),
        (HEADER + "1,5,2,5,3,5,7\n", "line 2: .* has 7 values"),
        ("id,x,y,z\n# 1,1,2,3\n", "outside a comment"),
        (CLEAN + "#SPILL!,2,3,4\n", "line 5: '#SPILL!' in column 'x'"),
        ("1 2 3\n4 5\u200b 6\n", r"line 2: '5\\u\{200b\}'"),
        ("4000000000\n1 2 3\n", "claims 4000000000 points"),
        ("x,y,z\n1m,2m,3m\n", "line 2: '1m' in column 'x'"),
        ("id,x,y,z\nA,1,2,3\nid,x,y,z\nB,1,2,3\n", "line 3: 'x' in column 'x'"),
        ("Dear reader\n", "no line holds three numbers"),
        ("1 2 3\0\0\0", "not text"),
        ("1 " * 5000, "more than 4096 columns"),
        ("x,y,z,note\n1,2,3," + "a" * 2000, "limit is 1024"),
    ],
    ids=lambda value: value[-20:].replace("\0", ""),
)
def test_a_damaged_row_is_never_dropped_or_guessed(tmp_path, text, cause):
    assert_refused(saved(tmp_path, "points.csv", text), cause)


def test_unknown_values_are_nan_and_keep_their_rows(tmp_path):
    cloud = io.read(saved(tmp_path, "a.csv", HEADER + ",,,5\n#N/A,nan,NA,\n1,2,-inf,null\n"))
    positions = [[np.nan] * 3, [np.nan] * 3, [1, 2, -np.inf]]
    assert_holds(cloud, {"positions": positions, "intensity": [5, np.nan, np.nan]})


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("1 2 3 4", ["intensity"]),
        ("1 2 3 0 128 255", ["red", "green", "blue"]),
        ("1 2 3 0 0.6 0.8", ["normal_x", "normal_y", "normal_z"]),
        ("1 2 3 -900 1 2 3", ["intensity", "red", "green", "blue"]),
        ("1\n1 2 3 9 1 2 3", ["intensity", "red", "green", "blue"]),
        ("1 2 3 9 1 2 3", ["column_4", "column_5", "column_6", "column_7"]),
        ("1 2 3 9 8 7 0 0 1", ["red", "green", "blue", "normal_x", "normal_y", "normal_z"]),
        ("# exported point cloud\n1 2 3", []),
        ("North field scan\n1 2 3", []),
        ("# Site 4, north, 2024\n1,2,3", []),
        ("CP1 1 2 3 fence", ["column_1", "column_5"]),
        ("x y z X R G B t t\n1 2 3 4 5 6 7 8 9", ["X", "red", "green", "blue", "t", "t_2"]),
    ],
)
def test_columns_are_named_by_convention(tmp_path, text, names):
    cloud = io.read(saved(tmp_path, "a.xyz", text))
    assert cloud.pop("positions").tolist() == [[1, 2, 3]]
    assert list(cloud) == names


def test_a_late_cell_widens_its_column(tmp_path):
    rows = "x,y,z,red,a,b,c,d,e\n" + "1,2,3,4,5,6,7,ab,-1\n" * 30_000
    cloud = io.read(saved(tmp_path, "a.csv", rows + f"1,2,3,300,0.5,{2**64 - 1},CP1,abc,{2**63}"))
    ends = [column[[0, -1]].tolist() for column in cloud.values()][1:]
    assert ends == [[4, 300], [5, 0.5], [6, 2**64 - 1], ["7", "CP1"], ["ab", "abc"], [-1, 2.0**63]]


@pytest.mark.parametrize("suffix", ["csv", "tsv", "xyz", "pts"])
def test_strings_survive(tmp_path, suffix):
    notes = ["fence, north", 'a 12" pipe', "", "two\r\nlines", "chêne 🌳", "a;b\tc", "NA", '"']
    cloud = {"positions": np.arange(24.0).reshape(8, 3), "field note": notes}
    io.write(tmp_path / f"a.{suffix}", cloud)
    assert_holds(io.read(tmp_path / f"a.{suffix}"), cloud)


def test_pts_has_its_own_columns_first_and_the_rest_after_tabs(tmp_path):
    io.write(tmp_path / "a.pts", {"positions": [[1, 2, 3]], "label": [7], "intensity": [-9]})
    assert (tmp_path / "a.pts").read_bytes() == b"1 # x y z intensity label\n1.0 2.0 3.0 -9\t7\n"


def test_numbers_are_parsed_to_the_nearest_double(tmp_path):
    rng = np.random.default_rng(0)
    values = rng.normal(size=9000) * 10.0 ** rng.integers(-3, 12, 9000)
    cells = [
        f"{value:.{places}f}"
        for value, places in zip(values, rng.integers(0, 18, 9000), strict=True)
    ]
    text = "\n".join(" ".join(cells[first : first + 3]) for first in range(0, 9000, 3))
    for variant in (text, text.replace(".", ",")):
        positions = io.read(saved(tmp_path, "a.xyz", variant))["positions"]
        assert positions.ravel().tolist() == [float(cell) for cell in cells]


@pytest.mark.parametrize(
    "options",
    [{"delimiter": "ab"}, {"delimiter": "1"}, {"decimal": ";"}, {"skip": -1}, {"format": "e57"}],
)
def test_a_bad_option_is_named(tmp_path, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        io.read(saved(tmp_path, "a.csv", CLEAN), **options)
