"""All that a file holds but its classes, read without strewn. What cannot be read raises."""

import io
import re
import struct

import laspy
import numpy as np

from odd_files import PCD_TYPES, PLY_ORDERS, PLY_TYPES, TAILS

CLASSES = (b"classification", b"Class")


class Values:
    """Numbers from text or from bytes."""

    def __init__(self, body, order):
        self.order, self.stream, self.words = order, io.BytesIO(body), iter(body.split())

    def take(self, code):
        if self.order:
            kind = self.order + code
            return struct.unpack(kind, self.stream.read(struct.calcsize(kind)))[0]
        return (float if code in "fd" else int)(next(self.words))

    def rest(self):
        return self.stream.read() if self.order else list(self.words)


def ply(file):
    header, body = re.split(rb"end_header\r?\n", file, maxsplit=1)
    lines = [line for line in header.splitlines() if line.split()[-1] not in CLASSES]
    values = Values(body, PLY_ORDERS[lines[1].split()[1].decode()])
    held = []
    for element in header.split(b"\nelement ")[1:]:
        first, *properties = [line.split() for line in element.splitlines()]
        for _ in range(int(first[1])):
            for words in properties:
                codes = [PLY_TYPES[word] for word in map(bytes.decode, words) if word in PLY_TYPES]
                count = values.take(codes[0]) if len(codes) == 2 else 1
                cells = [values.take(codes[-1]) for _ in range(count)]
                held += [cells] * (words[-1] not in CLASSES)
    return lines, held, values.rest()


def unlzf(coded):
    plain, stream = bytearray(), io.BytesIO(coded)
    while control := stream.read(1):
        length, high = divmod(control[0], 32)
        if length == 0:
            plain += stream.read(high + 1)
            continue
        length += stream.read(1)[0] if length == 7 else 0
        distance = 256 * high + stream.read(1)[0] + 1
        for _ in range(length + 2):
            plain.append(plain[-distance])
    return bytes(plain)


def pcd(file):
    header, encoding, body = re.split(rb"DATA (\w+)\n", file, maxsplit=1)
    entries = {words[0]: words[1:] for words in map(bytes.split, header.splitlines())}
    entries[b"#"] = [line for line in header.splitlines() if line.startswith(b"#")]
    fields = list(zip(*map(entries.pop, [b"FIELDS", b"TYPE", b"SIZE", b"COUNT"]), strict=True))
    rows, after = range(int(entries[b"POINTS"][0])), b""
    order = [field for _ in rows for field in fields]
    if encoding == b"binary_compressed":
        end = 8 + struct.unpack_from("<I", body)[0]
        body, after, order = (
            unlzf(body[8:end]),
            body[end:],
            [field for field in fields for _ in rows],
        )
    values = Values(body, None if encoding == b"ascii" else "<")
    held = {field: [] for field in fields}
    for field in order:
        code = PCD_TYPES[(field[1] + field[2]).decode()]
        held[field] += [values.take(code) for _ in range(int(field[3]))]
    columns = [column for column in held.items() if column[0][0] not in CLASSES]
    return entries, encoding, columns, values.rest(), after


def las(file):
    data = laspy.read(io.BytesIO(file))
    data.classification = np.zeros(len(data), np.uint8)
    header, records = data.header, [*data.vlrs, *(data.evlrs or [])]
    own = [(r.record_id, r.record_data_bytes()) for r in records if r.user_id == "maker"]
    extras = [
        (one.name, one.dtype, str(one.scales)) for one in header.point_format.extra_dimensions
    ]
    form = header.version, header.point_format.id, header.scales.tolist(), header.offsets.tolist()
    after = [tail for tail in TAILS if file.endswith(tail)]
    return form, own, extras, data.points.array.tobytes(), after


def table(file):
    """The bytes of the cells in each line. A comment that names the columns is no part of PTS."""
    lines = [re.findall(rb'"(?:[^"]|"")*"|[^,;\t ]+', line) for line in file.splitlines()]
    names = next((line for line in lines if b"classification" in line), [])
    if names[1:2] == [b"#"]:
        lines[0], names = names[:1], names[2:]
    for line in lines:
        if names and len(line) == len(names) and line is not names:
            del line[names.index(b"classification")]
    return [[cell for cell in line if cell != b"classification"] for line in lines]
