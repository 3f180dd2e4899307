//! What a file holds, found in one pass and bounded memory.

use std::collections::BTreeMap;
use std::path::Path;

use strewn::exec::Executor;
use strewn_io::{Cloud, Report, Unit};

use crate::error::Result;
use crate::inputs::{CLASSIFICATION, Coverage, InputOptions, Options, Source, Units, column};
use crate::points::{as_code, enclose, is_finite};

/// A file's points in figures.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Description {
    /// Its attributes and metadata, with no points.
    pub schema: Cloud<'static>,
    /// Every row.
    pub points: usize,
    /// The rows with a finite position.
    pub finite: u64,
    /// The box around those, in the file's units.
    pub bounds: Option<[[f64; 3]; 2]>,
    /// The file's units.
    pub units: Units,
    /// Points on a square metre of the ground that they cover, with unknown units taken for metres. None in degrees.
    pub density: Option<f64>,
    /// The points of each code in `classification`, for the codes from 0 to 65,535.
    pub classes: BTreeMap<u16, u64>,
    /// What was odd or left out.
    pub report: Report,
}

/// Reads all of a file.
///
/// # Errors
/// If it cannot be read.
pub fn describe(path: &Path, options: &Options, exec: &dyn Executor) -> Result<Description> {
    let options = InputOptions { takes_degrees: true, ..InputOptions::new(options) };
    // Every attribute is decoded, so that a file which passes here is whole.
    let mut source = Source::open(path, &options, exec)?;
    let mut points = 0;
    let mut bounds = None;
    let mut coverage = Coverage::default();
    let mut counts = vec![0; usize::from(u16::MAX) + 1];
    while let Some(part) = source.next(exec)? {
        points += part.len();
        bounds = [bounds, part.bounds()].into_iter().flatten().reduce(enclose);
        let finite = part.positions().iter().filter(|position| is_finite(position));
        coverage.add(finite.map(|&position| source.filter.convert(position)));
        if let Some(codes) = column(&part, CLASSIFICATION) {
            let codes = (0..part.len()).filter_map(|row| as_code(codes.get(row)));
            codes.for_each(|code| counts[usize::from(code)] += 1);
        }
    }
    let Source { schema, filter, report, .. } = source;
    Ok(Description {
        schema,
        points,
        finite: coverage.points(),
        bounds,
        density: coverage.density().filter(|_| filter.units.horizontal != Unit::Degrees),
        units: filter.units,
        classes: (0..=u16::MAX).zip(counts).filter(|(_, count)| *count > 0).collect(),
        report,
    })
}
