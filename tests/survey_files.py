"""Generated tiles and small models for the tests of surveys. They need no PyTorch."""

import json
import struct
from pathlib import Path

import numpy as np
import pytest

from strewn import _native

laspy = pytest.importorskip("laspy")

FIXTURE = Path(__file__).parents[1] / "crates/strewn-model/tests/fixtures/version-1.safetensors"
CORNER = np.array([770_500.0, 6_277_500.0, 20.0])
METRE = {"name": "metre", "metres": 1.0}
DEGREES = (
    'GEOGCS["WGS 84",DATUM["WGS_1984",SPHEROID["WGS 84",6378137,298.257223563]],'
    'PRIMEM["Greenwich",0],UNIT["degree",0.0174532925199433]]'
)


def projected(name, unit="metre", metres=1):
    return f'PROJCS["{name}",{DEGREES},PROJECTION["Transverse_Mercator"],UNIT["{unit}",{metres}]]'


def model_with(path, classes=None, **more):
    """The fixture's U-Net, whose labels depend on the points around them, with another task."""
    contents = FIXTURE.read_bytes()
    (length,) = struct.unpack_from("<Q", contents)
    header, data = json.loads(contents[8 : 8 + length]), contents[8 + length :]
    about, tensors = header.pop("__metadata__"), {}
    for name, entry in header.items():
        values = np.frombuffer(
            data[slice(*entry["data_offsets"])], f"<{entry['dtype'][0].lower()}4"
        )
        tensors[name] = values.reshape(entry["shape"]).copy()
    task = json.loads(about["task"]) | more
    if classes:
        task["classes"] = [
            {"name": name, "code": codes[0]} | ({"other_codes": codes[1:]} if codes[1:] else {})
            for name, codes in classes.items()
        ]
    Path(path).write_bytes(_native.encode_model(about["graph"], json.dumps(task), tensors))
    return path


def terrain(count=6000, size=(40, 30), seed=0):
    """Columns for `write_tile`, in no order, and off the edges of any voxel."""
    random = np.random.default_rng(seed)
    places = random.integers(0, np.array([*size, 1.5]) * 100, (count, 3)) / 100 + 0.005
    return {
        "positions": places + CORNER,
        "intensity": random.integers(0, 100, count, np.uint16),
        "classification": random.choice(np.array([1, 2, 5, 6], np.uint8), count),
    }


def rows_of(cloud, rows):
    return {name: values[rows] for name, values in cloud.items()}


def write_tile(path, cloud, point_format=6, system=None, scale=0.001, extra=()):
    header = laspy.LasHeader(version="1.4", point_format=point_format)
    header.scales, header.offsets = [scale] * 3, np.floor(cloud["positions"].min(0))
    header.add_extra_dims(list(extra))
    if system:
        header.vlrs.append(laspy.vlrs.known.WktCoordinateSystemVlr(system))
        header.global_encoding.wkt = True
    tile = laspy.LasData(header)
    tile.x, tile.y, tile.z = cloud["positions"].T
    for name in cloud.keys() - {"positions"}:
        tile[name] = cloud[name]
    tile.write(path)
    return path


def column(path, name="classification"):
    return np.array(laspy.read(path)[name])


def write_quarters(cloud, folder, **options):
    """Four tiles, cut off the voxel grid, and the rows of each."""
    Path(folder).mkdir()
    east, north = (cloud["positions"][:, :2] > np.add(CORNER[:2], [17.3, 13.1])).T
    rows = [np.flatnonzero(2 * east + north == quarter) for quarter in range(4)]
    for quarter, own in enumerate(rows):
        write_tile(f"{folder}/{quarter}.laz", rows_of(cloud, own), **options)
    return rows


def contents(folder):
    """The bytes of each file in a folder, without the records that a resumed run reads."""
    return {path.name: path.read_bytes() for path in sorted(Path(folder).glob("[!.]*"))}
