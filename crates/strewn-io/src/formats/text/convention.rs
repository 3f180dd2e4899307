//! The names that convention gives to columns with no header.

use super::dialect::Dialect;
use super::number::is_numeric;
use crate::error::{Result, ensure};
use crate::names::{AXES, COLOURS, NORMALS};

/// The numbers that the first rows have in a column.
struct Sample {
    column: usize,
    values: Vec<f64>,
    /// Whether none is written with a fraction or an exponent.
    is_integer: bool,
}

impl Sample {
    /// None unless most of its cells are numbers.
    fn of(dialect: &Dialect<'_>, column: usize) -> Option<Self> {
        let cells: Vec<_> = dialect.sampled(column).collect();
        let numbers = cells.iter().filter(|cell| is_numeric(cell)).count();
        (2 * numbers >= cells.iter().filter(|cell| !cell.is_empty()).count().max(1)).then(|| Self {
            column,
            values: cells.iter().filter_map(|cell| dialect.notation.float(cell)).collect(),
            is_integer: cells.iter().all(|cell| dialect.notation.integer(cell).is_some()),
        })
    }

    fn has_fractions(&self) -> bool {
        self.values.iter().any(|value| value.fract().abs() > 0.0)
    }

    fn exceeds(&self, limit: f64) -> bool {
        self.values.iter().any(|value| value.is_finite() && value.abs() > limit)
    }
}

/// A name for each column, which is empty where convention has none.
pub(super) fn guess_names(dialect: &Dialect<'_>) -> Result<Vec<String>> {
    let numeric: Vec<_> =
        (0..dialect.width).filter_map(|column| Sample::of(dialect, column)).collect();
    ensure!(
        numeric.len() >= 3,
        "it has fewer than three columns of numbers: if it is a table of points, set the `delimiter` option"
    );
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
    let is_explained = guessed.first().is_some_and(|name| [COLOURS[0], NORMALS[0]].contains(name));
    let is_written_apart =
        numeric[0].is_integer && !(numeric[1].is_integer && numeric[2].is_integer);
    ensure!(
        !numeric
            .first_chunk()
            .is_some_and(|four| is_written_apart || (!is_explained && could_start_later(four))),
        "it has no header, and its first column could be x, or the points' numbers or times: name the columns with the `columns` option, such as id,x,y,z"
    );
    let mut names = vec![String::new(); dialect.width];
    for (sample, name) in numeric.iter().zip(AXES.into_iter().chain(guessed)) {
        name.clone_into(&mut names[sample.column]);
    }
    Ok(names)
}

/// Whether the last three of four columns make as good a position as the first three.
fn could_start_later([first, second, third, fourth]: &[Sample; 4]) -> bool {
    /// Fewer values than this may be in order by chance.
    const RUN: usize = 8;
    /// No height is as large as the first, and no map coordinate as the second.
    const LIMITS: [f64; 2] = [1e5, 1e8];
    let values = &first.values;
    let counts = values.len() > 2 && values.is_sorted_by(|one, next| one + 1.0 == *next);
    let could_be_z = fourth.has_fractions() && (fourth.exceeds(1.0) || values.len() >= RUN);
    let is_unlike_x = (values.is_sorted() && values.first() != values.last())
        || (!first.has_fractions() && second.has_fractions());
    let is_unlike_z = third.exceeds(LIMITS[0]) && (could_be_z || !first.exceeds(LIMITS[0]));
    (first.is_integer && counts)
        || (could_be_z && is_unlike_x)
        || is_unlike_z
        || (first.exceeds(LIMITS[1]) && !second.exceeds(LIMITS[1]))
}

fn is_colour(columns: &[Sample]) -> bool {
    let mut values = columns.iter().flat_map(|column| &column.values);
    values.all(|value| value.fract() == 0.0 && (0.0..=255.0).contains(value))
}

fn triple(columns: &[Sample]) -> [&'static str; 3] {
    let normals = columns[0].values.iter().zip(&columns[1].values).zip(&columns[2].values);
    let lengths = normals.map(|((x, y), z)| x * x + y * y + z * z);
    let mut lengths = lengths.filter(|&length| length > 0.0).peekable();
    if lengths.peek().is_some() && lengths.all(|length| (length - 1.0).abs() < 0.05) {
        NORMALS
    } else if is_colour(columns) {
        COLOURS
    } else {
        [""; 3]
    }
}
