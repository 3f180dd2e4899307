//! Values as cells, each number with the fewest digits that read back exactly.

use std::collections::HashSet;

use strewn::{DType, Element, with_element};

use super::cells::is_formula;
use super::lines::BOM;
use super::non_data::comment;
use super::number::is_numeric;
use crate::Attribute;
use crate::records::Values;

/// What fills one column of text.
#[derive(Clone, Copy)]
pub(super) enum Series<'a> {
    /// Digits that give the same `f64`.
    Double(Values<'a>),
    /// Digits that give the same `f32`, for a reader that is told the type.
    Single(Values<'a>),
    Integer(Values<'a>),
    Text(&'a Attribute<'a>),
}

/// A value, which is equal to the same value in another type.
#[derive(PartialEq, Eq, Hash)]
pub(super) enum Value<'a> {
    Whole(i128),
    Bits(u64),
    Text(&'a [u8]),
}

#[inline]
fn float(Values { bytes, first }: Values<'_>, row: usize) -> f64 {
    let cell = &bytes[row * first.stride + first.start..];
    with_element!(first.dtype, T => Element::to_f64(bytemuck::pod_read_unaligned::<T>(&cell[..size_of::<T>()])))
}

#[inline]
fn integer(values: Values<'_>, row: usize) -> i128 {
    let word = || &values.bytes[row * values.first.stride + values.first.start..][..8];
    match values.first.dtype {
        DType::I64 => bytemuck::pod_read_unaligned::<i64>(word()).into(),
        DType::U64 => bytemuck::pod_read_unaligned::<u64>(word()).into(),
        _ => (float(values, row) as i64).into(),
    }
}

impl<'a> Series<'a> {
    pub(super) fn of(attribute: &'a Attribute<'a>, lane: usize) -> Self {
        match attribute.dtype() {
            _ if attribute.is_text() => Self::Text(attribute),
            dtype if dtype.is_float() => Self::Double(Values::of(attribute, lane)),
            _ => Self::Integer(Values::of(attribute, lane)),
        }
    }

    #[inline]
    pub(super) fn get(self, row: usize) -> Value<'a> {
        match self {
            Self::Text(attribute) => Value::Text(attribute.string(row).unwrap_or_default()),
            Self::Integer(values) => Value::Whole(integer(values, row)),
            Self::Double(values) | Self::Single(values) => match float(values, row) {
                value if value.is_nan() => Value::Bits(f64::NAN.to_bits()),
                value if (value as i64 as f64).to_bits() == value.to_bits() => {
                    Value::Whole((value as i64).into())
                }
                value => Value::Bits(value.to_bits()),
            },
        }
    }
}

/// How one file spells its cells.
pub(super) struct Spelling<'a> {
    pub(super) delimiter: u8,
    pub(super) decimal: u8,
    /// Whether it may be opened as a spreadsheet.
    pub(super) escapes: bool,
    /// The strings like formulas that came from a table, and so stay as they are.
    pub(super) exempt: HashSet<&'a [u8]>,
}

impl Spelling<'_> {
    pub(super) fn new(delimiter: u8) -> Self {
        Self { delimiter, decimal: b'.', escapes: delimiter != b' ', exempt: HashSet::new() }
    }

    #[inline]
    pub(super) fn push(&self, text: &mut Vec<u8>, series: Series<'_>, row: usize) {
        let mut floats = zmij::Buffer::new();
        let mut integers = itoa::Buffer::new();
        let digits = match series {
            Series::Text(attribute) => {
                let string = attribute.string(row).unwrap_or_default();
                // Quotes keep it from being read as a number.
                let is_numeric = string == b"-" || is_numeric(string);
                return self.push_string(text, string, is_numeric);
            }
            Series::Integer(values) => match integer(values, row) {
                value @ ..0 => integers.format(value as i64),
                value => integers.format(value as u64),
            },
            Series::Single(values) | Series::Double(values) => match float(values, row) {
                value if value.is_nan() => "nan",
                value if matches!(series, Series::Single(_)) => floats.format(value as f32),
                value => floats.format(value),
            },
        };
        if self.decimal == b'.' {
            return text.extend_from_slice(digits.as_bytes());
        }
        let digits = digits.replace('.', ",");
        push_cell(text, digits.as_bytes(), self.delimiter == b',' && digits.contains(','));
    }

    /// A bare name loses its apostrophes and blanks, and one in brackets is taken for a unit.
    pub(super) fn push_name(&self, text: &mut Vec<u8>, name: &str) {
        let is_odd =
            name.starts_with(['(', '[', '\'']) || name.ends_with('\'') || name.trim() != name;
        self.push_string(text, name.as_bytes(), is_odd);
    }

    fn push_string(&self, text: &mut Vec<u8>, string: &[u8], needs_quotes: bool) {
        if self.escapes && is_formula(string) && !self.exempt.contains(string) {
            return push_cell(text, &[b"'", string].concat(), true);
        }
        push_cell(text, string, needs_quotes || self.needs_quotes(string));
    }

    pub(super) fn needs_quotes(&self, string: &[u8]) -> bool {
        let is_special =
            |byte: &u8| *byte <= b' ' || *byte == self.delimiter || b"\",;|".contains(byte);
        string.is_empty()
            || string.iter().any(is_special)
            || string.starts_with(BOM)
            || comment(string).is_some()
    }
}

pub(super) fn push_cell(text: &mut Vec<u8>, string: &[u8], is_quoted: bool) {
    if !is_quoted {
        return text.extend_from_slice(string);
    }
    text.push(b'"');
    for &byte in string {
        text.extend(std::iter::repeat_n(byte, 1 + usize::from(byte == b'"')));
    }
    text.push(b'"');
}
