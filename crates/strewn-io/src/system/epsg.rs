//! What an EPSG code stands for. `epsg.py` makes the table, and describes its rows.

use std::fmt::Display;

use super::definition::{Datum, Definition, Projection};
use super::part::{Part, Parts};
use super::unit::Unit;

const TABLE: &str = include_str!("epsg.txt");
const DEGREE: u32 = 9102;

/// The fields that follow a kind and a key.
fn row(kind: &str, key: impl Display) -> Option<Vec<&'static str>> {
    let start = format!("\n{kind}|{key}|");
    let at = memchr::memmem::find(TABLE.as_bytes(), start.as_bytes())?;
    Some(TABLE[at + start.len()..].lines().next()?.split('|').collect())
}

/// The unit that has this code.
pub(super) fn unit(code: u32) -> Unit {
    match row("unit", code).as_deref() {
        Some([metres, name]) => Unit::of_length(name, metres.parse().unwrap_or(f64::NAN)),
        _ if code == DEGREE => Unit::Degrees,
        _ => Unit::Unknown,
    }
}

/// The code of the unit of this size, whose digits a file may have cut short.
pub(super) fn unit_code(metres: f64) -> Option<u32> {
    let units = TABLE.lines().skip(1).map_while(|line| {
        let mut fields = line.strip_prefix("unit|")?.split('|');
        let code: u32 = fields.next()?.parse().ok()?;
        let size: f64 = fields.next()?.parse().ok()?;
        Some((code, (size / metres - 1.0).abs()))
    });
    let (code, error) = units.min_by(|a, b| a.1.total_cmp(&b.1))?;
    (error < 1e-7).then_some(code)
}

/// A unit of this size, under its EPSG name if it has one.
pub(super) fn length(name: &str, metres: f64) -> Unit {
    unit_code(metres).map_or_else(|| Unit::of_length(name, metres), unit)
}

/// The datum with this code, geodetic or vertical.
pub(super) fn datum(code: u32) -> Option<Datum> {
    let fields = row("datum", code)?;
    let number = |index: usize| fields.get(index).and_then(|field| field.parse().ok());
    Some(Datum {
        code: Some(code),
        name: fields[0].to_owned(),
        ellipsoid: fields.get(1).copied().unwrap_or_default().to_owned(),
        radius: number(2).unwrap_or(0.0),
        inverse_flattening: number(3).unwrap_or(0.0),
        meridian: number(4).unwrap_or(0.0),
    })
}

/// The code of the datum whose name, in any dialect, has these letters and digits.
pub(super) fn datum_code(letters: &str) -> Option<u32> {
    row("alias", letters.trim_end_matches("ensemble"))?[0].parse().ok()
}

/// The projection that has this code.
pub(super) fn conversion(code: u32) -> Option<Projection> {
    let values = row("conversion", code)?;
    let names = row("method", values[0])?;
    let pairs = names.iter().zip(&values).skip(1);
    let parameters = pairs.map(|(&name, value)| Some((name.to_owned(), value.parse().ok()?)));
    let parameters = parameters.collect::<Option<_>>()?;
    Some(Projection { method: names[0].to_owned(), parameters })
}

fn geodetic(code: u32) -> Option<Part> {
    let [datum_code, unit_code, name] = row("geodetic", code)?[..] else { return None };
    let unit = unit(unit_code.parse().ok()?);
    let definition = Definition { datum: datum(datum_code.parse().ok()?)?, projection: None };
    Some(Part {
        name: name.to_owned(),
        is_geocentric: unit != Unit::Degrees,
        unit,
        definition: Some(definition),
        ..Part::default()
    })
}

fn projected(code: u32) -> Option<Part> {
    let [base, projection, unit_code, name] = row("projected", code)?[..] else { return None };
    let datum = geodetic(base.parse().ok()?)?.definition?.datum;
    let projection = conversion(projection.parse().ok()?);
    Some(Part {
        name: name.to_owned(),
        unit: unit(unit_code.parse().ok()?),
        definition: Some(Definition { datum, projection }),
        ..Part::default()
    })
}

fn height(code: u32) -> Option<Part> {
    let [datum_code, unit_code, direction, name] = row("vertical", code)?[..] else { return None };
    let definition = Definition { datum: datum(datum_code.parse().ok()?)?, projection: None };
    Some(Part {
        name: name.to_owned(),
        unit: unit(unit_code.parse().ok()?),
        definition: Some(definition),
        is_depth: direction == "down",
        ..Part::default()
    })
}

pub(super) fn horizontal(code: u32) -> Part {
    Part { code: Some(code), ..projected(code).or_else(|| geodetic(code)).unwrap_or_default() }
}

pub(super) fn vertical(code: u32) -> Part {
    Part { code: Some(code), ..height(code).unwrap_or_default() }
}

fn compound(code: u32) -> Option<Parts> {
    let [across, up] = row("compound", code)?[..] else { return None };
    let horizontal = horizontal(across.parse().ok()?);
    Some(Parts { horizontal, vertical: vertical(up.parse().ok()?), name: String::new() })
}

/// The compound or horizontal system with this code.
pub(super) fn parts(code: u32) -> Parts {
    compound(code).unwrap_or_else(|| Parts { horizontal: horizontal(code), ..Parts::default() })
}
