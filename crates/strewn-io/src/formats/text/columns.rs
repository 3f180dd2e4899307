//! The names and types of a table's columns, which text does not have to state.

use strewn::DType;

use super::dialect::Dialect;
use super::number::{Notation, is_numeric};
use crate::error::{Result, ensure, malformed};
use crate::names::{self, AXES, COLOURS, NORMALS};
use crate::records::{check_field_count, require_axes};

/// The name of a column that is left out.
const IGNORED: &str = "_";

/// The narrowest type that holds a column's cells. Each holds what the ones before it do, but for
/// the negative integers, which send an unsigned column on to `Float`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    Byte,
    Signed,
    Unsigned,
    Float,
    /// Strings of at most this many bytes.
    Text(usize),
}

impl Kind {
    pub(super) fn of(cell: &str, notation: Notation) -> Self {
        match notation.integer(cell) {
            Some(0..=255) => Self::Byte,
            Some(value) if i64::try_from(value).is_ok() => Self::Signed,
            Some(value) if u64::try_from(value).is_ok() => Self::Unsigned,
            _ if notation.float(cell).is_some() => Self::Float,
            _ => Self::Text(cell.len()),
        }
    }

    /// The type of its values, and how many a cell has.
    pub(super) fn storage(self) -> (DType, usize) {
        match self {
            Self::Byte => (DType::U8, 1),
            Self::Signed => (DType::I64, 1),
            Self::Unsigned => (DType::U64, 1),
            Self::Float => (DType::F64, 1),
            Self::Text(width) => (DType::U8, width),
        }
    }
}

#[derive(Debug, Clone)]
pub(super) struct Column {
    /// None if it is left out.
    pub(super) name: Option<String>,
    pub(super) kind: Kind,
    /// Whether a cell that is not a number is an error, or else makes it a column of strings.
    pub(super) is_numeric: bool,
    /// Whether nothing names it and it starts out empty, as after a delimiter that ends each line.
    pub(super) is_spare: bool,
}

/// The cells that the first rows have in a column.
fn sampled<'a>(dialect: &Dialect<'a>, column: usize) -> impl Iterator<Item = &'a str> {
    dialect
        .sample
        .iter()
        .filter_map(move |cells| cells.get(column).copied().filter(|_| cells.len() > 1))
}

pub(super) fn describe(dialect: &Dialect<'_>, given: Option<&[String]>) -> Result<Vec<Column>> {
    let kind = |column| sampled(dialect, column).map(|cell| Kind::of(cell, dialect.notation)).max();
    let names = match (given, &dialect.header) {
        (Some(given), _) => given.iter().map(|name| name.trim().to_owned()).collect(),
        (None, Some(header)) => header.clone(),
        (None, None) if dialect.sample.is_empty() => AXES.map(str::to_owned).to_vec(),
        (None, None) => guess_names(dialect)?,
    };
    check_field_count(names.len())?;
    let axes = require_axes(&names).map_err(|cause| {
        malformed!("{cause}: name the columns with the `columns` option, such as x,y,z,intensity")
    })?;
    // A header may end in a delimiter that the rows lack.
    let named = names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
    let width = named.max(names.len().min(dialect.width));
    let column = |(index, name): (usize, &String)| {
        let (standard, kind) = (names::standard(name).filter(|_| name.len() > 1), kind(index));
        let is_small = names::standard(name).is_some_and(|name| {
            COLOURS.contains(&name) || ["alpha", "classification"].contains(&name)
        });
        let has_numbers = sampled(dialect, index).any(is_numeric);
        let axis = axes.iter().position(|&axis| axis == index);
        let is_numeric = axis.is_some() || (standard.is_some() && has_numbers);
        let kind = match kind {
            _ if axis.is_some() => Kind::Float,
            Some(Kind::Text(_)) if is_numeric => Kind::Float,
            Some(Kind::Byte) if !is_small => Kind::Signed,
            kind => kind.unwrap_or(Kind::Float),
        };
        let is_spare = name.is_empty() && sampled(dialect, index).all(str::is_empty);
        let name = match axis {
            Some(axis) => AXES[axis].to_owned(),
            None if name.is_empty() => format!("column_{}", index + 1),
            None => name.clone(),
        };
        Column { name: (name != IGNORED).then_some(name), kind, is_numeric, is_spare }
    };
    Ok(names[..width].iter().enumerate().map(column).collect())
}

/// The names that convention gives to columns with no header. The others are left empty.
fn guess_names(dialect: &Dialect<'_>) -> Result<Vec<String>> {
    let values = |column| sampled(dialect, column).filter_map(|cell| dialect.notation.float(cell));
    let is_mostly_numbers = |&column: &usize| {
        2 * sampled(dialect, column).filter(|cell| is_numeric(cell)).count()
            >= sampled(dialect, column).filter(|cell| !cell.is_empty()).count().max(1)
    };
    let numeric: Vec<usize> = (0..dialect.width).filter(is_mostly_numbers).collect();
    ensure!(
        numeric.len() >= 3,
        "it has fewer than three columns of numbers: if it is a table of points, set the `delimiter` option"
    );

    let is_whole =
        |column| sampled(dialect, column).all(|cell| dialect.notation.integer(cell).is_some());
    let counts_up = dialect.sample.len() > 1
        && is_whole(numeric[0])
        && values(numeric[0]).is_sorted_by(|one, next| one < next);
    ensure!(
        !(counts_up && numeric.len() > 3 && !numeric[1..4].iter().any(|&column| is_whole(column))),
        "it has no header, and its first column could be x or the points' numbers: name the columns with the `columns` option, such as id,x,y,z"
    );

    let is_colour = |columns: &[usize]| {
        columns.iter().all(|&column| {
            values(column).all(|value| value.fract() == 0.0 && (0.0..=255.0).contains(&value))
        })
    };
    let is_normal = |columns: &[usize]| {
        let normals = values(columns[0]).zip(values(columns[1])).zip(values(columns[2]));
        let mut lengths = normals
            .map(|((x, y), z)| x * x + y * y + z * z)
            .filter(|&length| length > 0.0)
            .peekable();
        lengths.peek().is_some() && lengths.all(|length| (length - 1.0).abs() < 0.05)
    };
    let triple = |columns: &[usize]| match columns {
        _ if is_normal(columns) => NORMALS,
        _ if is_colour(columns) => COLOURS,
        _ => [""; 3],
    };
    let rest = &numeric[3..];
    let guessed = match rest.len() {
        1 => vec!["intensity"],
        3 => triple(rest).to_vec(),
        // Without the count of a PTS file, four small integers may as well be a colour and a label.
        4 if is_colour(&rest[1..]) && (dialect.count.is_some() || !is_colour(rest)) => {
            [&["intensity"], &COLOURS[..]].concat()
        }
        6 if triple(&rest[..3]) != triple(&rest[3..]) => {
            [triple(&rest[..3]), triple(&rest[3..])].concat()
        }
        _ => vec![],
    };
    let mut names = vec![String::new(); dialect.width];
    for (&column, name) in numeric.iter().zip(AXES.into_iter().chain(guessed)) {
        name.clone_into(&mut names[column]);
    }
    Ok(names)
}
