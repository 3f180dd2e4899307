//! A file's points sorted into square bins on disk, from which any box is read back in order.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::Arc;

use strewn::exec::{self, Executor};
use strewn::memory;
use strewn_io::Cloud;
use strewn_model::features::Column;

use super::scratch::{Extent, Scratch};
use crate::error::Result;
use crate::inputs::{Field, PointFilter};
use crate::points::{Area, Points, collect, contains, floor, is_finite};

/// The most rows of a page: the piece of a file that one task sorts, or reads back.
const PAGE: usize = 1 << 16;
/// A record is a position, a row within the page, and the attributes in their own types.
const POSITION_BYTES: usize = size_of::<[f64; 3]>();
const FIXED_BYTES: usize = POSITION_BYTES + size_of::<u16>();

/// A bin's place along x and y.
pub(crate) type Bin = [i64; 2];

/// Bins that are whole numbers of cells, so that none cuts a voxel.
#[derive(Debug, Clone, Copy)]
pub struct Grid {
    /// The side of a cell.
    pub cell: f64,
    /// The cells of a bin along x and y.
    pub cells: [i64; 2],
}

impl Grid {
    /// The bin that holds this x and y.
    #[inline]
    pub(crate) fn bin(&self, place: [f64; 2]) -> Bin {
        let along = |axis: usize| floor(place[axis] / self.cell).div_euclid(self.cells[axis]);
        [along(0), along(1)]
    }

    /// The sides of a bin.
    pub(crate) fn sides(&self) -> [f64; 2] {
        self.cells.map(|cells| cells as f64 * self.cell)
    }
}

/// The records of one page in one bin.
#[derive(Debug, Clone, Copy)]
struct Run {
    page: usize,
    extent: Extent,
}

/// A run of rows of the file.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Page {
    pub(crate) rows: usize,
    /// How many of them are in a bin.
    pub(crate) binned: usize,
}

/// The points of one file as the stages see them, in about 30 bytes of disk for each.
#[derive(Debug)]
pub(crate) struct Bins {
    pub(crate) grid: Grid,
    pub(crate) filter: PointFilter,
    pub(crate) pages: Vec<Page>,
    runs: BTreeMap<Bin, Vec<Run>>,
    scratch: Arc<Scratch>,
}

/// The points of one page that were asked for, in the file's order.
pub(crate) struct Slice<'a> {
    source: &'a Bins,
    pub(crate) page: usize,
    records: Vec<u8>,
    /// A row within the page, and its place among the records.
    order: Vec<[u16; 2]>,
}

impl Bins {
    pub(crate) fn new(grid: Grid, filter: PointFilter, scratch: Arc<Scratch>) -> Self {
        Self { grid, filter, pages: Vec::new(), runs: BTreeMap::new(), scratch }
    }

    /// Adds the next part of the file. Left out are the points that are `hidden` or not finite,
    /// and if there are `areas`, those outside all of them.
    pub(crate) fn add(
        &mut self,
        part: &Cloud<'_>,
        hidden: &[bool],
        areas: Option<&[Area]>,
        exec: &dyn Executor,
    ) -> Result<()> {
        let columns = self.filter.fields.iter().map(|field| field.column(part));
        let columns: Vec<_> = columns.collect::<Result<_>>()?;
        let place = |row: usize| {
            let position = self.filter.convert(part.positions()[row]);
            let is_wanted = areas.is_none_or(|areas| areas.iter().any(|a| contains(a, position)));
            (!hidden[row] && is_finite(&position) && is_wanted).then_some(position)
        };
        let rows_of = |page: usize| page * PAGE..part.len().min((page + 1) * PAGE);
        let pages = exec::try_map(exec, part.len().div_ceil(PAGE), |page| {
            self.store(rows_of(page), &place, &columns)
        })?;
        for (number, bins) in pages.into_iter().enumerate() {
            let bytes: usize = bins.iter().map(|(_, extent)| extent.len).sum();
            for (bin, extent) in bins {
                self.runs.entry(bin).or_default().push(Run { page: self.pages.len(), extent });
            }
            self.pages.push(Page { rows: rows_of(number).len(), binned: bytes / self.width() });
        }
        Ok(())
    }

    /// Sorts one page by bin, and says where each bin's records went.
    fn store(
        &self,
        rows: Range<usize>,
        place: &(impl Fn(usize) -> Option<[f64; 3]> + Sync),
        columns: &[Column<'_>],
    ) -> Result<Vec<(Bin, Extent)>> {
        let width = self.width();
        let mut bins = Vec::<(Bin, Extent)>::new();
        let mut numbers = HashMap::new();
        let mut last = 0;
        let mut placed = Vec::new();
        memory::reserve(&mut placed, rows.len())?;
        for (row, position) in rows.clone().filter_map(|row| Some((row, place(row)?))) {
            let bin = self.grid.bin([position[0], position[1]]);
            if bins.get(last).is_none_or(|(known, _)| *known != bin) {
                last = *numbers.entry(bin).or_insert_with(|| {
                    bins.push((bin, Extent { start: 0, len: 0 }));
                    bins.len() - 1
                });
            }
            bins[last].1.len += width;
            placed.push((row, last, position));
        }
        let mut cursors = Vec::new();
        let total = bins.iter_mut().fold(0, |start, (_, extent)| {
            extent.start = start as u64;
            cursors.push(start);
            start + extent.len
        });
        let mut records = memory::zeros::<u8>(total)?;
        for (row, bin, position) in placed {
            let (fixed, mut rest) = records[cursors[bin]..][..width].split_at_mut(FIXED_BYTES);
            cursors[bin] += width;
            fixed[..POSITION_BYTES].copy_from_slice(bytemuck::bytes_of(&position));
            fixed[POSITION_BYTES..].copy_from_slice(&((row - rows.start) as u16).to_ne_bytes());
            for Column { dtype, bytes, .. } in columns {
                let size = dtype.size();
                let value;
                (value, rest) = rest.split_at_mut(size);
                value.iter_mut().zip(&bytes[row * size..]).for_each(|(to, from)| *to = *from);
            }
        }
        let Extent { start, .. } = self.scratch.append(&records)?;
        bins.iter_mut().for_each(|(_, extent)| extent.start += start);
        Ok(bins)
    }

    fn width(&self) -> usize {
        FIXED_BYTES + width_of(&self.filter.fields)
    }

    /// Each bin that holds points, with their number and the first page that has one.
    pub(crate) fn bins(&self) -> impl Iterator<Item = (Bin, usize, usize)> {
        self.runs.iter().map(|(bin, runs)| {
            let bytes: usize = runs.iter().map(|run| run.extent.len).sum();
            (*bin, bytes / self.width(), runs[0].page)
        })
    }

    /// The points in a box, its edges included, in the file's order. `keep` chooses the bins.
    pub(crate) fn within(
        &self,
        area: &Area,
        keep: impl Fn(Bin) -> bool,
        exec: &dyn Executor,
    ) -> Result<Points> {
        join(&self.slices(area, keep, exec)?, &self.filter.fields, exec)
    }

    /// The points in a box, from the bins that `keep` accepts.
    pub(crate) fn slices(
        &self,
        area: &Area,
        keep: impl Fn(Bin) -> bool,
        exec: &dyn Executor,
    ) -> Result<Vec<Slice<'_>>> {
        let [low, high] = area.map(|corner| self.grid.bin(corner));
        let mut pages = BTreeMap::<usize, Vec<Extent>>::new();
        for (bin, runs) in self.runs.range(low..=high.max(low)) {
            if (low[1]..=high[1]).contains(&bin[1]) && keep(*bin) {
                runs.iter().for_each(|run| pages.entry(run.page).or_default().push(run.extent));
            }
        }
        let pages = Vec::from_iter(pages);
        exec::try_map(exec, pages.len(), |number| {
            let (page, extents) = &pages[number];
            let records = self.scratch.read(extents)?;
            // A page's rows are few enough to be sorted by putting each in a slot of its own.
            let mut slots = collect(std::iter::repeat_n(None, self.pages[*page].rows))?;
            for (at, record) in records.chunks_exact(self.width()).enumerate() {
                if contains(area, position_of(record)) {
                    let row: u16 =
                        bytemuck::pod_read_unaligned(&record[POSITION_BYTES..FIXED_BYTES]);
                    slots[usize::from(row)] = Some(at as u16);
                }
            }
            let mut order = Vec::new();
            memory::reserve(&mut order, records.len() / self.width())?;
            order.extend((0..=u16::MAX).zip(slots).filter_map(|(row, at)| Some([row, at?])));
            Ok(Slice { source: self, page: *page, records, order })
        })
    }
}

fn width_of(fields: &[Field]) -> usize {
    fields.iter().map(|field| field.dtype.size()).sum()
}

#[inline]
fn position_of(record: &[u8]) -> [f64; 3] {
    bytemuck::pod_read_unaligned(&record[..POSITION_BYTES])
}

impl Slice<'_> {
    /// Each point's row within the page.
    pub(crate) fn rows(&self) -> impl ExactSizeIterator<Item = u16> {
        self.order.iter().map(|[row, _]| *row)
    }

    fn records(&self) -> impl Iterator<Item = &[u8]> {
        let width = self.source.width();
        self.order.iter().map(move |&[_, at]| &self.records[usize::from(at) * width..][..width])
    }

    /// An attribute that this file lacks stays zero, as it would in a merged file.
    fn copy_attribute(&self, name: &str, values: &mut [f64]) {
        let fields = &self.source.filter.fields;
        let Some(number) = fields.iter().position(|field| field.name == name) else { return };
        let start = FIXED_BYTES + width_of(&fields[..number]);
        let field = &fields[number];
        for (value, record) in values.iter_mut().zip(self.records()) {
            let column = Column { name, dtype: field.dtype, bytes: &record[start..] };
            *value = field.value(column.get(0));
        }
    }
}

/// The points of these slices, one after another.
pub(crate) fn join(slices: &[Slice<'_>], fields: &[Field], exec: &dyn Executor) -> Result<Points> {
    let count = slices.iter().map(|slice| slice.order.len()).sum();
    let mut points = Points { positions: memory::zeros(count)?, ..Points::default() };
    for field in fields {
        points.attributes.insert(field.name.clone(), memory::zeros(count)?);
    }
    let names = Vec::from_iter(points.attributes.keys().cloned());
    let mut positions = &mut points.positions[..];
    let mut attributes = Vec::from_iter(points.attributes.values_mut().map(|all| &mut all[..]));
    let mut shares = Vec::new();
    for slice in slices {
        let count = slice.order.len();
        let values = attributes.iter_mut().filter_map(|rest| rest.split_off_mut(..count));
        shares.push((slice, positions.split_off_mut(..count), Vec::from_iter(values)));
    }
    exec::for_each_chunk_mut(exec, &mut shares, 1, |_, share| {
        let (slice, positions, attributes) = &mut share[0];
        for (position, record) in
            positions.iter_mut().flat_map(|all| all.iter_mut()).zip(slice.records())
        {
            *position = position_of(record);
        }
        names.iter().zip(attributes).for_each(|(name, values)| slice.copy_attribute(name, values));
    });
    Ok(points)
}
