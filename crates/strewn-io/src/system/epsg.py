"""Prints epsg.txt from the EPSG Dataset in pyproj: `python epsg.py > epsg.txt`.

Fields are separated by `|`. Angles are in degrees and lengths in metres.

    unit        code, metres, name
    datum       code, name and, unless it is vertical, ellipsoid, a, 1/f, prime meridian
    alias       a datum's name in lower-case letters and digits, its code
    geodetic    code, datum, unit, name
    method      number, its name and those of its parameters in WKT 1
    conversion  code, method, the value of each parameter
    projected   code, geodetic system, conversion, unit, name
    vertical    code, datum, unit, direction, name
    compound    code, horizontal system, vertical system
"""

import math
import re
import sqlite3
from typing import Any

import pyproj

DEGREE = 9102
database = sqlite3.connect(f"{pyproj.datadir.get_data_dir()}/proj.db")


def select(columns: str, table: str, condition: str = "1") -> list[Any]:
    query = f"select {columns} from {table} where auth_name = 'EPSG' and {condition} order by code"
    return database.execute(query).fetchall()


def row(*fields: object) -> None:
    print(*(f"{field:.15g}" if isinstance(field, float) else field for field in fields), sep="|")


def first_axis(coordinate_system: int) -> tuple[int, str]:
    """Its unit and its direction."""
    condition = f"coordinate_system_code = {coordinate_system} and coordinate_system_order = 1"
    ((unit, direction),) = select("uom_code, orientation", "axis", condition)
    return (unit if unit in LENGTHS else DEGREE), direction


def print_datums() -> None:
    for code, name in select("code, name", "geodetic_datum"):
        datum = pyproj.crs.Datum.from_epsg(code)
        shape, meridian = datum.ellipsoid, datum.prime_meridian
        if shape is None or meridian is None:  # An ensemble has them only in its systems.
            system = pyproj.CRS(select("code", "geodetic_crs", f"datum_code = {code}")[0][0])
            shape, meridian = system.ellipsoid, system.prime_meridian
        longitude = math.degrees(meridian.longitude * meridian.unit_conversion_factor)
        name = name.removesuffix(" ensemble")
        size = shape.semi_major_metre
        row("datum", code, name, shape.name, size, shape.inverse_flattening, longitude)
    for code, name in select("code, name", "vertical_datum"):
        row("datum", code, name)


def print_aliases() -> None:
    """A name that several datums go by is given to the one with the best claim, or to none."""
    claims: dict[str, dict[int, set[int]]] = {}
    for table in ("geodetic_datum", "vertical_datum"):
        names = select("5 * deprecated, code, name", table)
        current = (
            f"table_name = '{table}' and code in (select code from {table} where not deprecated)"
        )
        aliases = select("source, code, alt_name", "alias_name", current)
        names += [(2 if source == "ESRI" else 4, *rest) for source, *rest in aliases]
        systems = select("datum_code, name", table.replace("datum", "crs"), "not deprecated")
        names += [(3, *system) for system in systems]
        for rank, code, name in names:
            letters = re.sub(r"[^\w+]|_", "", name.removeprefix("D_").lower())
            claims.setdefault(letters.removesuffix("ensemble"), {}).setdefault(rank, set()).add(
                code
            )
    for letters, ranks in sorted(claims.items()):
        if len(codes := ranks[min(ranks)]) == 1:
            row("alias", letters, *codes)


def conversion_of(system: pyproj.CRS) -> tuple[tuple[str, ...], list[float]]:
    """The names of a method and its parameters, as in WKT 1 if that can say it, and the values."""
    operation = system.coordinate_operation
    values = []
    for each in operation.params:
        value = each.value * each.unit_conversion_factor
        values.append(math.degrees(value) if each.unit_category == "angular" else value)
    names = [operation.method_name, *(each.name for each in operation.params)]
    try:
        text = system.to_wkt("WKT1_GDAL")
    except pyproj.exceptions.CRSError:
        text = ""
    usual = re.findall(r'(?:PROJECTION|PARAMETER)\["([^"]+)"', text)
    if len(usual) == len(names) and "+b=6378137" not in text and "Krovak" not in text:
        names = usual
    return tuple(name.replace(" ", "_") for name in names), values


def print_projected() -> None:
    methods: dict[tuple[str, ...], int] = {}
    conversions = set()
    columns = "code, geodetic_crs_code, conversion_code, coordinate_system_code, name"
    for code, base, conversion, axes, name in select(columns, "projected_crs"):
        if conversion not in conversions:
            conversions.add(conversion)
            names, values = conversion_of(pyproj.CRS(code))
            if names not in methods:
                row("method", methods.setdefault(names, len(methods)), *names)
            row("conversion", conversion, methods[names], *values)
        row("projected", code, base, conversion, first_axis(axes)[0], name)


(version,) = database.execute("select value from metadata where key = 'EPSG.VERSION'").fetchone()
print(f"# Derived by epsg.py from the EPSG Dataset {version}, which IOGP owns: https://epsg.org")
units = select("code, conv_factor, name", "unit_of_measure", "type = 'length'")
LENGTHS = {code: (repr(size), name) for code, size, name in units if " per " not in name}
for code, unit in LENGTHS.items():
    row("unit", code, *unit)
print_datums()
print_aliases()
COLUMNS = "code, datum_code, coordinate_system_code, name"
for code, datum, axes, name in select(COLUMNS, "geodetic_crs"):
    row("geodetic", code, datum, first_axis(axes)[0], name)
print_projected()
for code, datum, axes, name in select(COLUMNS, "vertical_crs"):
    row("vertical", code, datum, *first_axis(axes), name)
for compound in select("code, horiz_crs_code, vertical_crs_code", "compound_crs"):
    row("compound", *compound)
