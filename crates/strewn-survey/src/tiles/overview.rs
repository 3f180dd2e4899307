//! One small record for each terrain cell of a file, so that a stage can look far at little cost.

use std::collections::BTreeMap;

use bytemuck::{Pod, Zeroable};
use strewn::exec::{self, Executor};
use strewn::memory;
use strewn_io::Cloud;

use super::scratch::{Extent, Scratch};
use crate::error::{Error, Result};
use crate::inputs::PointFilter;
use crate::points::{Area, contains, is_finite};
use crate::terrain::{Cell, Returns, Window};

/// The rows that one task merges into cells.
const CHUNK: usize = 1 << 16;
/// The cells that are merged in memory before they are stored: two square kilometres.
const MOST_OPEN: usize = 1 << 19;
const BYTES_IN_MEMORY: usize = 4 << 20;
/// Cells are stored in squares with this side.
const SQUARE: i64 = 32;

#[derive(Debug, Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Record {
    pub(crate) index: [i64; 2],
    pub(crate) cell: Cell,
}

impl Record {
    #[inline]
    fn square(&self) -> [i64; 2] {
        [self.index[0].div_euclid(SQUARE), self.index[1].div_euclid(SQUARE)]
    }
}

/// Sorts records by square, and leaves one for each cell. The sort gains from sorted runs.
fn merge(records: &mut Vec<Record>) {
    records.sort_by_key(|record| {
        let [column, row] = record.square();
        let [x, y] = record.index;
        (column, row, x.rem_euclid(SQUARE) * SQUARE + y.rem_euclid(SQUARE))
    });
    records.dedup_by(|next, kept| {
        let is_same = next.index == kept.index;
        if is_same {
            kept.cell.merge(&next.cell);
        }
        is_same
    });
}

/// The cells of one file. A cell that the file comes back to may have several records.
#[derive(Debug)]
pub(crate) struct Overview {
    /// The box around them.
    pub(crate) window: Option<Window>,
    open: Vec<Record>,
    stored: BTreeMap<[i64; 2], Vec<Extent>>,
    scratch: Scratch,
}

impl Overview {
    pub(crate) fn new() -> Self {
        let scratch = Scratch::new(BYTES_IN_MEMORY);
        Self { window: None, open: Vec::new(), stored: BTreeMap::new(), scratch }
    }

    /// Adds the points that [`Bins::add`](super::bins::Bins::add) would.
    pub(crate) fn add(
        &mut self,
        part: &Cloud<'_>,
        filter: &PointFilter,
        hidden: &[bool],
        areas: Option<&[Area]>,
        exec: &dyn Executor,
    ) -> Result<()> {
        let column = |name| filter.fields.iter().find(|field| field.name == name);
        let [numbers, counts] = Returns::ATTRIBUTES.map(|name| Some(column(name)?.column(part)));
        let returns = numbers.transpose()?.zip(counts.transpose()?);
        let cell_of = |row: usize| {
            let position = filter.convert(part.positions()[row]);
            let is_wanted = areas.is_none_or(|areas| areas.iter().any(|a| contains(a, position)));
            let returns =
                returns.map(|(number, count)| Returns::new(number.get(row), count.get(row)));
            (!hidden[row] && is_finite(&position) && is_wanted)
                .then(|| Cell::of(position, returns.unwrap_or_default()))
        };
        let chunks = exec::try_map(exec, part.len().div_ceil(CHUNK), |chunk| {
            let mut records = Vec::<Record>::new();
            memory::reserve(&mut records, CHUNK)?;
            // Consecutive points mostly share a cell, and merging those first spares the sort.
            for (index, cell) in (chunk * CHUNK..part.len()).take(CHUNK).filter_map(cell_of) {
                match records.last_mut().filter(|last| last.index == index) {
                    Some(last) => last.cell.merge(&cell),
                    None => records.push(Record { index, cell }),
                }
            }
            merge(&mut records);
            records.shrink_to_fit();
            Ok::<_, Error>(records)
        })?;
        for records in chunks {
            memory::reserve(&mut self.open, records.len())?;
            self.open.extend(records);
            if self.open.len() > MOST_OPEN {
                self.store()?;
            }
        }
        Ok(())
    }

    /// Must follow the last part.
    pub(crate) fn store(&mut self) -> Result<()> {
        let mut records = std::mem::take(&mut self.open);
        merge(&mut records);
        for run in records.chunk_by(|a, b| a.square() == b.square()) {
            let extent = self.scratch.append(bytemuck::cast_slice(run))?;
            self.stored.entry(run[0].square()).or_default().push(extent);
        }
        let windows = records.iter().map(|record| Window::of(record.index));
        self.window = windows.chain(self.window).reduce(Window::union);
        Ok(())
    }

    /// Adds the records within a window to `records`.
    pub(crate) fn read(&self, window: Window, records: &mut Vec<Record>) -> Result<()> {
        let [low, high] = [window.low, window.high].map(|at| at.map(|i| i.div_euclid(SQUARE)));
        for (square, extents) in self.stored.range(low..=high) {
            if (low[1]..=high[1]).contains(&square[1]) {
                let bytes = self.scratch.read(extents)?;
                let stored = bytes.chunks_exact(size_of::<Record>());
                memory::reserve(records, stored.len())?;
                let stored = stored.map(bytemuck::pod_read_unaligned::<Record>);
                records.extend(stored.filter(|record| window.contains(record.index)));
            }
        }
        Ok(())
    }
}
