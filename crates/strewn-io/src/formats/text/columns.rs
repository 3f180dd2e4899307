//! The names and types of a table's columns, which text does not have to state.

use strewn::DType;

use super::convention::guess_names;
use super::dialect::Dialect;
use super::number::{Notation, is_numeric};
use super::sheet::Sheet;
use super::{header, lines};
use crate::error::{Result, malformed};
use crate::names::{self, AXES, COLOURS};
use crate::records::{check_field_count, require_axes};

/// What the `columns` option names a column that is left out.
const IGNORED: &str = "_";

/// The narrowest type that holds a column's cells. Each holds what the ones before it do, but for
/// the negative integers, which send an unsigned column on to `Float`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    Byte,
    Signed,
    Unsigned,
    Float,
    Text,
}

impl Kind {
    pub(super) fn of(cell: &[u8], notation: Notation) -> Self {
        match notation.integer(cell) {
            Some(0..=255) => Self::Byte,
            Some(value) if i64::try_from(value).is_ok() => Self::Signed,
            Some(value) if u64::try_from(value).is_ok() => Self::Unsigned,
            _ if notation.float(cell).is_some() => Self::Float,
            _ => Self::Text,
        }
    }

    /// The type that a cell is parsed into. That of a string is its place in the file.
    pub(super) fn dtype(self) -> DType {
        match self {
            Self::Byte => DType::U8,
            Self::Signed => DType::I64,
            Self::Unsigned | Self::Text => DType::U64,
            Self::Float => DType::F64,
        }
    }
}

#[derive(Debug, Clone)]
pub(super) struct Column {
    /// None if it is left out.
    pub(super) name: Option<String>,
    /// What the cloud calls it, if it is there.
    pub(super) attribute: Option<String>,
    pub(super) axis: Option<usize>,
    pub(super) kind: Kind,
    /// Whether a cell that is not a number is an error, or else makes it a column of strings.
    pub(super) is_numeric: bool,
    /// Whether nothing names it and it starts out empty, as after a delimiter that ends each line.
    pub(super) is_spare: bool,
}

/// The one spelling of a standard name, or else the name.
pub(super) fn meaning(name: &str) -> String {
    names::standard(name).unwrap_or(name).to_owned()
}

pub(super) fn describe(
    sheet: &Sheet<'_>,
    dialect: &Dialect<'_>,
    given: Option<&[String]>,
) -> Result<Vec<Column>> {
    let kind = |column| dialect.sampled(column).map(|cell| Kind::of(cell, dialect.notation)).max();
    let names = match (given, &dialect.header) {
        (Some(given), _) => given.iter().map(|name| name.trim().to_owned()).collect(),
        (None, Some(header)) => {
            header.cells.iter().map(|cell| header::name(sheet.typed(cell))).collect()
        }
        (None, None) if dialect.sample.is_empty() => AXES.map(str::to_owned).to_vec(),
        (None, None) => guess_names(dialect)?,
    };
    check_field_count(names.len())?;
    let axes = require_axes(&names).map_err(|cause| {
        malformed!("{cause}: name the columns with the `columns` option, such as x,y,z,intensity, or pass over a title with `skip`")
    })?;
    // A header may end in a delimiter that the rows lack.
    let named = names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
    let width = named.max(names.len().min(dialect.width));
    let is_quoted = |cell: &[u8]| {
        let before = &sheet.text()[..lines::offset(sheet.text(), cell)];
        let after = &sheet.text()[before.len() + cell.len()..];
        before.ends_with(b"\"") && after.starts_with(b"\"")
    };
    let is_all_quoted =
        |index| dialect.sampled(index).all(|cell| cell.is_empty() || is_quoted(cell));
    // Quotes mark strings only where numbers have none, and where no delimiter forced them.
    let is_marked_as_text = |index| {
        let is_chosen = |cell: &[u8]| is_quoted(cell) && !cell.contains(&sheet.delimiter);
        is_all_quoted(index) && dialect.sampled(index).any(is_chosen) && !is_all_quoted(axes[0])
    };
    let column = |(index, name): (usize, &String)| {
        let standard = names::standard(name).filter(|_| name.len() > 1);
        let kind = kind(index);
        let is_small = names::standard(name).is_some_and(|name| {
            COLOURS.contains(&name) || ["alpha", "classification"].contains(&name)
        });
        let has_numbers = dialect.sampled(index).any(is_numeric);
        let axis = axes.iter().position(|&axis| axis == index);
        let is_numeric = axis.is_some() || (standard.is_some() && has_numbers);
        let kind = match kind {
            _ if axis.is_some() => Kind::Float,
            Some(Kind::Text) if is_numeric => Kind::Float,
            _ if !is_numeric && !name.is_empty() && is_marked_as_text(index) => Kind::Text,
            Some(Kind::Byte) if !is_small => Kind::Signed,
            kind => kind.unwrap_or(Kind::Float),
        };
        let is_spare = name.is_empty() && dialect.sampled(index).all(<[u8]>::is_empty);
        let name = match axis {
            Some(axis) => AXES[axis].to_owned(),
            None if name.is_empty() => format!("column_{}", index + 1),
            None => name.clone(),
        };
        let attribute = axis.map(|_| name.clone());
        let name = (given.is_none() || name != IGNORED).then_some(name);
        Column { name, attribute, axis, kind, is_numeric, is_spare }
    };
    Ok(names[..width].iter().enumerate().map(column).collect())
}
