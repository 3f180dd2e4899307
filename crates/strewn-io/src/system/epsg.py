"""Prints epsg.txt from the EPSG Dataset in pyproj: `python epsg.py > epsg.txt`."""

import sqlite3
from collections import defaultdict
from itertools import groupby

import pyproj

DEGREE = 9102
# Codes are given out in order, so a wider gap may yet be filled with systems in other units.
WIDEST_GAP = 20

database = sqlite3.connect(f"{pyproj.datadir.get_data_dir()}/proj.db")


def units_of(*tables: str) -> dict[int, int]:
    """The unit of each system's first axis."""
    query = """
        select system.code, unit.code, unit.type from {} system
        join axis on axis.coordinate_system_code = system.coordinate_system_code
            and axis.coordinate_system_auth_name = system.coordinate_system_auth_name
        join unit_of_measure unit on unit.code = axis.uom_code and unit.auth_name = 'EPSG'
        where system.auth_name = 'EPSG' and axis.coordinate_system_order = 1"""
    rows = [row for table in tables for row in database.execute(query.format(table))]
    return {code: DEGREE if kind == "angle" else unit for code, unit, kind in rows}


def print_ranges(kind: str, units: dict[int, int]) -> None:
    ranges: dict[int, list[list[int]]] = defaultdict(list)
    for unit, codes in groupby(sorted(units), units.__getitem__):
        for index, code in enumerate(codes):
            if index == 0 or code - ranges[unit][-1][1] > WIDEST_GAP:
                ranges[unit].append([code, code])
            ranges[unit][-1][1] = code
    for unit, spans in sorted(ranges.items()):
        print(kind, unit, *(low if low == high else f"{low}-{high}" for low, high in spans))


(version,) = database.execute("select value from metadata where key = 'EPSG.VERSION'").fetchone()
print(f"# Derived by epsg.py from the EPSG Dataset {version}, which IOGP owns: https://epsg.org")
lengths = "select code, conv_factor, name from unit_of_measure where type = 'length' and"
for row in database.execute(f"{lengths} auth_name = 'EPSG' and name not like '% per %' order by 1"):
    print("unit", *row)
print_ranges("horizontal", units_of("geodetic_crs", "projected_crs"))
print_ranges("vertical", units_of("vertical_crs"))
compounds = "select code, horiz_crs_code, vertical_crs_code from compound_crs"
for row in database.execute(f"{compounds} where auth_name = 'EPSG' order by code"):
    print("compound", *row)
