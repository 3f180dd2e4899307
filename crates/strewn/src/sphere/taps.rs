//! Psi's points, listed by the output that reads them.

use super::{Direction, PsiIndices, Shape};
use crate::error::ensure;
use crate::exec::{self, Executor, SharedMut};
use crate::segment::{group, running_totals};
use crate::{Result, memory};

/// The plan of a convolution in one direction, as plain integers.
///
/// A *line* is a set of outputs that see the same filter, shifted. With `period` the smaller of the
/// two numbers of longitudes, each output row is `phases = output longitudes / period` interleaved
/// lines of `period` outputs. A *tap* is an input that a line's first output reads; the next output
/// reads `input longitudes / period` further east. All basis functions share the taps.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Taps<S = Vec<u32>> {
    /// Where the taps of line `row * phases + phase` start, and then the number of taps.
    pub starts: S,
    /// Each tap's input point, ascending within a line.
    pub sources: S,
    /// For each function and then each tap, the entry of psi with its value, or [`Taps::ABSENT`].
    pub entries: S,
}

impl Taps {
    /// Stands for a tap outside a function's support. It is -1 as an `i32`.
    pub const ABSENT: u32 = u32::MAX;

    /// The taps that apply a psi of `size` functions in this direction.
    ///
    /// # Errors
    /// [`Error::Index`](crate::Error::Index) for an index outside the shapes, and
    /// [`Error::Argument`](crate::Error::Argument) if two entries have the same indices or the
    /// longitudes do not divide.
    pub fn new(
        psi: PsiIndices<'_>,
        size: usize,
        input: Shape,
        output: Shape,
        direction: Direction,
        exec: &dyn Executor,
    ) -> Result<Self> {
        direction.check(input, output)?;
        super::basis::check_size(size)?;
        let (of_rows, of_columns) = direction.rows_and_columns(input, output);
        psi.check([size, of_rows.latitudes, of_columns.points()], exec)?;
        let period = of_rows.longitudes;
        let ratio = of_columns.longitudes / period;
        let line_and_source = |entry: usize| {
            let row = psi.rows[entry] as usize;
            let column = psi.columns[entry] as usize;
            if direction == Direction::Forward {
                return (row, column as u32);
            }
            let latitude = column / of_columns.longitudes;
            let longitude = column % of_columns.longitudes;
            let source = row * period + (period - longitude / ratio) % period;
            (latitude * ratio + longitude % ratio, source as u32)
        };

        let lines = output.points() / period;
        let line_of = |entry| line_and_source(entry).0;
        // SAFETY: an entry's line follows from its indices alone.
        let (firsts, order) =
            unsafe { group(exec, psi.rows.len(), lines, line_of, |at| at as u32) }?;
        let entries_of = |line: usize| &order[firsts[line] as usize..firsts[line + 1] as usize];
        let distinct = exec::try_map(exec, lines, |line| -> Result<Vec<u32>> {
            let mut sources = memory::copied(entries_of(line))?;
            sources.iter_mut().for_each(|entry| *entry = line_and_source(*entry as usize).1);
            // The stable sort merges the runs that each function has sorted already.
            sources.sort();
            sources.dedup();
            memory::copied(&sources)
        })?;
        let starts = running_totals(distinct.iter().map(Vec::len).collect());
        let taps = starts[lines];

        let mut sources = memory::zeros(taps)?;
        let mut entries = memory::zero_rows(size, taps)?;
        let all_sources = SharedMut::new(&mut sources);
        let all_entries = SharedMut::new(&mut entries);
        exec::try_map(exec, lines, |line| {
            let first = starts[line];
            let own = &distinct[line];
            // SAFETY: a tap belongs to one line.
            unsafe { all_sources.part(first, own.len()) }.copy_from_slice(own);
            // SAFETY: so do its entries, and each function has a row of them.
            let row = |function| unsafe { all_entries.part(function * taps + first, own.len()) };
            let mut rows: Vec<&mut [u32]> = (0..size).map(row).collect();
            rows.iter_mut().for_each(|row| row.fill(Self::ABSENT));
            let mut tap = 0;
            for &entry in entries_of(line) {
                let source = line_and_source(entry as usize).1;
                // A function's entries mostly follow each other.
                tap += 1;
                if own.get(tap) != Some(&source) {
                    tap = own.partition_point(|&other| other < source);
                }
                let slot = &mut rows[psi.functions[entry as usize] as usize][tap];
                let earlier = std::mem::replace(slot, entry);
                ensure!(
                    earlier == Self::ABSENT,
                    Argument,
                    "entries {earlier} and {entry} of psi have the same indices"
                );
            }
            Ok(())
        })?;
        Ok(Self {
            starts: starts.into_iter().map(|start| start as u32).collect(),
            sources,
            entries,
        })
    }

    /// The same arrays, borrowed.
    pub fn view(&self) -> Taps<&[u32]> {
        Taps { starts: &self.starts, sources: &self.sources, entries: &self.entries }
    }
}
