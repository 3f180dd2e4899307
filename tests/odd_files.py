"""Random files with the oddities that real ones have.

Each maker takes a `random.Random`, and gives an extension and the bytes. Where a wrong count would
hide points from the independent reader, it adds the same file with the right count.
"""

import io
import struct

import laspy
import numpy as np

PLY_TYPES = {"char": "b", "uchar": "B", "short": "h", "ushort": "H", "int": "i", "uint": "I"}
PLY_TYPES |= {"float": "f", "double": "d"}
PLY_ORDERS = {"ascii": None, "binary_little_endian": "<", "binary_big_endian": ">"}
PCD_TYPES = {"I1": "b", "U1": "B", "I2": "h", "U2": "H", "I4": "i", "U4": "I", "I8": "q", "U8": "Q"}
PCD_TYPES |= {"F4": "f", "F8": "d"}
POINTS = 12
TAILS = [b"signed by the exporter", b"\x01\x02\x03"]


def some(random, choices):
    return random.sample(choices, random.randint(0, len(choices)))


def value(random, code):
    if code in "fd":
        return random.uniform(0, 9) if code == "d" else random.randrange(900) / 64
    return random.getrandbits(8 * struct.calcsize(f"<{code}") - code.islower())


def columns(random, types, others):
    """Names with their `struct` codes: a position, an intensity, and some others."""
    chosen = [(axis, random.choice("ffdh")) for axis in random.choice(["xyz", "XYZ"])]
    chosen.append((random.choice(["intensity", "scalar_Intensity"]), random.choice("fB")))
    chosen += some(random, [(random.choice(["classification", "Class"]), random.choice("Bfi"))])
    chosen += [(name, random.choice(list(types.values()))) for name in some(random, others)]
    if random.random() < 0.3:
        random.shuffle(chosen)
    return chosen


def stated(random, count):
    return count + random.choice([0] * 10 + [-1, 1])


def tail(random):
    return random.choice([b""] * 6 + TAILS)


def encoded(order, codes, values):
    if order is None:
        return " ".join(map(str, values)).encode() + b"\n"
    return struct.pack(order + "".join(codes), *values)


def ply(random):
    encoding, order = random.choice(list(PLY_ORDERS.items()))
    names = {code: name for name, code in PLY_TYPES.items()}
    others = ["nx", "red", "green", "blue", "my label", "höhe", "t[0]", "t[1]", "quality"]
    vertex = [(name, None, code) for name, code in columns(random, PLY_TYPES, others)]
    vertex += [("views", "B", "I")] * (random.random() < 0.1)
    face = [("vertex_indices", "B", "i"), *some(random, [("uv", "H", "f"), ("red", None, "B")])]
    elements = [("vertex", vertex), *some(random, [("face", face), ("camera", [("f", None, "d")])])]
    if random.random() < 0.2:
        random.shuffle(elements)
    comments = [b"comment ", b"comment  TextureFile a  b.png", b"comment caf\xe9", b"obj_info 3"]
    header, body = [b"ply", f"format {encoding} 1.0".encode(), *some(random, comments)], b""
    for name, properties in elements:
        header.append(f"element {name} {stated(random, POINTS)}".encode())
        for label, length, code in properties:
            kind = f"list {names[length]} {names[code]}" if length else names[code]
            header.append(f"property {kind} {label}".encode())
        for _ in range(POINTS):
            cells = []
            for _, length, code in properties:
                count = random.randrange(5) if length else 1
                cells += [(length, count)] * bool(length)
                cells += [(code, value(random, code)) for _ in range(count)]
            body += encoded(order, *zip(*cells, strict=True))
    end = random.choice([b"\n", b"\r\n"])
    return "ply", end.join([*header, b"end_header", b""]) + body + tail(random)


def pcd(random):
    encoding = random.choice(["ascii", "binary", "binary_compressed"])
    others = ["normal_x", "ReturnNumber", "höhe", "fpfh", "alpha"]
    fields = [
        (name, code, 1 + 2 * (name == "fpfh")) for name, code in columns(random, PCD_TYPES, others)
    ]
    colours = [[], [("rgb", "I", 1)], [("rgba", "I", 1)], [(name, "B", 1) for name in "rgb"]]
    fields += random.choice(colours)
    kinds = [next(kind for kind in PCD_TYPES if PCD_TYPES[kind] == code) for _, code, _ in fields]
    height = random.choice([1, 3])
    width = stated(random, POINTS // height)
    header = [
        "# .PCD v0.7 - Point Cloud Data file format",
        *some(random, ["# from the north gate", "#"]),
        "VERSION 0.7",
        "FIELDS " + " ".join(field[0] for field in fields),
        "SIZE " + " ".join(kind[1] for kind in kinds),
        "TYPE " + " ".join(kind[0] for kind in kinds),
        "COUNT " + " ".join(str(field[2]) for field in fields),
        f"WIDTH {width}\nHEIGHT {height}\nVIEWPOINT {random.randrange(3)} 0 0 1 0 0 0",
        f"POINTS {width * height}\nDATA {encoding}\n",
    ]
    rows = [
        [[(code, value(random, code)) for _ in range(count)] for _, code, count in fields]
        for _ in range(POINTS)
    ]
    runs = zip(*rows, strict=True) if encoding == "binary_compressed" else rows
    order = None if encoding == "ascii" else "<"
    cells = [[cell for field in run for cell in field] for run in runs]
    body = b"".join(encoded(order, *zip(*run, strict=True)) for run in cells)
    if encoding == "binary_compressed":
        literals = b"".join(bytes([0, byte]) for byte in body)
        body = struct.pack("<2I", len(literals), len(body)) + literals
    return "pcd", "\n".join(header).encode() + body + tail(random)


def las(random):
    suffix, point_format = random.choice(["las", "laz"]), random.choice([0, 1, 2, 3, 6, 7, 8])
    header = laspy.LasHeader(point_format=point_format)
    header.offsets, header.scales = [770_000, 6_277_000, 0], [0.01, 0.001, 0.01]
    extras = [("id", "u8", None), ("time", "i8", [1e-9]), ("echo", "i2", [0.5]), ("n", "3f4", None)]
    for name, kind, scales in some(random, extras):
        header.add_extra_dim(laspy.ExtraBytesParams(name, kind, scales=scales, offsets=scales))
    header.vlrs.extend(some(random, [laspy.VLR("maker", 7, "notes", random.randbytes(40))]))
    records = np.frombuffer(
        random.randbytes(POINTS * header.point_format.size), header.point_format.dtype()
    ).copy()
    for name in ("X", "Y", "Z", "intensity"):
        records[name] = [random.randrange(900) for _ in records]
    data = laspy.LasData(header, laspy.PackedPointRecord(records, header.point_format))
    if point_format >= 6 and random.random() < 0.5:
        data.evlrs = laspy.vlrs.vlrlist.VLRList([laspy.VLR("maker", 8, "", random.randbytes(70))])
    data.write(stream := io.BytesIO(), do_compress=suffix == "laz")
    file = bytearray(stream.getvalue())
    # A count that is too high for LAZ makes up points, which no reader can tell.
    count = min(stated(random, POINTS), POINTS + (suffix == "las"))
    struct.pack_into("<I", file, 247 if point_format >= 6 else 107, count)
    after = tail(random)
    return suffix, bytes(file) + after, stream.getvalue() + after


def table(random):
    suffix, delimiter = random.choice([("csv", b","), ("csv", b";"), ("tsv", b"\t"), ("xyz", b" ")])
    kinds = {
        b"id": [b"0012", b"007", b"18446744073709551617", b"1e3"],
        b"note": [b"caf\xe9", "é".encode(), b'"a, ""b"""', b'5"', b"#2", b"=1+1", b"NA"],
        b"depth": [b"1.50", b"+2", b"0.1234567890123456789012", b"NaN"],
        b"classification": [b"1", b"9"],
    }
    names = [b"x", b"y", b"z", b"intensity", *some(random, list(kinds))]
    if random.random() < 0.3:
        random.shuffle(names)
    numbers = [b"%.3f" % random.uniform(0, 9) for _ in range(30)]
    rows = [[random.choice(kinds.get(name, numbers)) for name in names] for _ in range(POINTS)]
    lines = [delimiter.join(row) for row in [names, *rows]]
    for aside in some(random, [b"# checked twice", b""]):
        lines.insert(random.randrange(len(lines)), aside)
    end = random.choice([b"\n", b"\r\n"])
    return suffix, random.choice([b"", b"North field" + end]) + end.join(lines) + end


def pts(random):
    rows = [
        b"%.3f %.3f %.3f %d" % (*(random.uniform(0, 9) for _ in "xyz"), random.randrange(99))
        for _ in range(POINTS)
    ]
    colour = random.choice([b"", b" 10 20 30"])
    return "pts", b"%d\n" % stated(random, POINTS) + b"".join(row + colour + b"\n" for row in rows)
