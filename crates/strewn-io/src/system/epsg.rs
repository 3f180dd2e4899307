//! What an EPSG code alone says: its unit, or the two parts of a compound system.

use super::{Part, Unit};

/// Each line is a kind, a code, and what `epsg.py` prints for that kind.
const TABLE: &str = include_str!("epsg.txt");
const DEGREE: u32 = 9102;

fn rows(kind: &str) -> impl Iterator<Item = (u32, &'static str)> {
    TABLE.lines().filter_map(move |line| {
        let (code, rest) = line.strip_prefix(kind)?.trim_start().split_once(' ')?;
        Some((code.parse().ok()?, rest))
    })
}

fn lengths() -> impl Iterator<Item = (u32, &'static str, f64)> {
    rows("unit").filter_map(|(code, rest)| {
        let (metres, name) = rest.split_once(' ')?;
        Some((code, name, metres.parse().ok()?))
    })
}

/// The unit that has this code.
pub(super) fn unit(code: u32) -> Unit {
    match lengths().find(|length| length.0 == code) {
        Some((_, name, metres)) => Unit::Length { name: name.to_owned(), metres },
        None if code == DEGREE => Unit::Degrees,
        None => Unit::Unknown,
    }
}

/// The registered unit of this size, whose digits a file may have cut short.
pub(super) fn unit_of_size(metres: f64) -> Option<Unit> {
    let error = |size: f64| (size / metres - 1.0).abs();
    let nearest = lengths().min_by(|a, b| error(a.2).total_cmp(&error(b.2)))?;
    (error(nearest.2) < 1e-7).then(|| unit(nearest.0))
}

fn part(kind: &str, code: u32) -> Part {
    let holds = |range: &str| {
        let (low, high) = range.split_once('-').unwrap_or((range, range));
        matches!((low.parse(), high.parse()), (Ok(low), Ok(high)) if (low..=high).contains(&code))
    };
    let row = rows(kind).find(|row| row.1.split(' ').any(holds));
    Part { code: Some(code), unit: row.map_or(Unit::Unknown, |row| unit(row.0)), definition: None }
}

pub(super) fn horizontal(code: u32) -> Part {
    part("horizontal", code)
}

pub(super) fn vertical(code: u32) -> Part {
    part("vertical", code)
}

/// The horizontal and the vertical system of a compound one.
pub(super) fn compound(code: u32) -> Option<[Part; 2]> {
    let (across, up) = rows("compound").find(|row| row.0 == code)?.1.split_once(' ')?;
    Some([horizontal(across.parse().ok()?), vertical(up.parse().ok()?)])
}
