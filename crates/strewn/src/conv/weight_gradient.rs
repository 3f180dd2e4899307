//! `gradient[offset] = sum of outer(input[source], output_gradient[target])` over a map's pairs.

use std::ops::Range;

use super::lookahead::{Lookahead, Pace};
use super::microkernel::{Operands, SHORT, TALL, accumulate, takes_tall, with_vectors};
use super::panels::{Panel, Panels};
use super::weights::check_len;
use crate::coords::KernelMap;
use crate::exec::{self, Chunks, Executor, SharedMut};
use crate::memory::Aligned;
use crate::simd::{Kernel, Lanes, TileShape};
use crate::{Float, Result, Rows};

/// Clearing and merging a partial sum costs about as much as ten pairs per offset: with this many
/// it is lost in the noise.
const PAIRS_PER_OFFSET_AND_PARTIAL: usize = 1024;
const MAX_PARTIALS: usize = 64;
/// The most pairs summed in registers at once. Their rows stay in the first-level cache while every
/// register tile of the matrix passes over them.
const BATCH: usize = 32;

/// Overwrites `out`, of shape (offsets, input channels / groups, output channels), with the
/// gradient of [`forward`](super::forward) in its weights.
///
/// # Errors
/// If the operands disagree in rows, channels or offsets, or the groups do not divide the channels.
pub fn weight_gradient<T: Float>(
    input: Rows<'_, T>,
    output_gradient: Rows<'_, T>,
    map: &KernelMap,
    groups: usize,
    out: &mut [T],
    exec: &dyn Executor,
) -> Result<()> {
    let shape = TileShape::native();
    let panels = Panels::new::<T>(shape, input.width(), output_gradient.width(), groups)?;
    with_panels(input, output_gradient, map, &panels, out, exec)
}

pub(super) fn with_panels<T: Float>(
    input: Rows<'_, T>,
    output_gradient: Rows<'_, T>,
    map: &KernelMap,
    panels: &Panels,
    out: &mut [T],
    exec: &dyn Executor,
) -> Result<()> {
    input.expect_shape("the input", map.sources(), panels.inputs)?;
    output_gradient.expect_shape("the output gradient", map.targets(), panels.outputs)?;
    check_len("the kernel gradient", out.len(), [map.volume(), panels.depth, panels.outputs])?;
    if out.is_empty() {
        return Ok(());
    }
    // The tiles of each partial sum depend on the map alone, so the bits do too.
    let partials = map.pair_count() / map.volume() / PAIRS_PER_OFFSET_AND_PARTIAL;
    let parts = Chunks::at_most(map.tiles().len(), partials.min(MAX_PARTIALS));
    let mut partials = Aligned::zeros(parts.count() * map.volume(), panels.matrix_len())?;
    let sums = SharedMut::new(&mut partials);
    let gradient = Overreadable::new(output_gradient, panels.lanes)?;
    panels.shape.run(WeightGradient { input, gradient, map, panels, parts, sums, exec })?;
    merge(&partials, panels, map.volume(), out, exec);
    Ok(())
}

/// Adds the packed partial sums in order, into the weights' own layout.
fn merge<T: Float>(
    partials: &[T],
    panels: &Panels,
    volume: usize,
    out: &mut [T],
    exec: &dyn Executor,
) {
    let (packed_len, matrix_len) = (panels.matrix_len(), panels.depth * panels.outputs);
    let chunks = Chunks::by_cost(volume, partials.len() / volume);
    exec::for_each_chunk_mut(exec, out, chunks.size() * matrix_len, |chunk, out| {
        out.fill(T::ZERO);
        for (offset, matrix) in chunks.range(chunk).zip(out.chunks_exact_mut(matrix_len)) {
            for packed in partials.chunks_exact(packed_len).skip(offset).step_by(volume) {
                for panel in &panels.list {
                    let packed = &packed[panel.column * panels.depth..];
                    let packed = packed.chunks_exact(panel.vectors * panels.lanes);
                    for (row, packed) in matrix.chunks_exact_mut(panels.outputs).zip(packed) {
                        let row = &mut row[panel.output..][..panel.channels];
                        row.iter_mut().zip(packed).for_each(|(sum, value)| *sum += *value);
                    }
                }
            }
        }
    });
}

/// Rows that may be read up to a vector past their end. What lies there only reaches the padding of
/// a packed matrix, so all but the last few rows are read in place.
struct Overreadable<'a, T> {
    rows: Rows<'a, T>,
    /// The rows from `first_copied`, and then zeros.
    tail: Vec<T>,
    first_copied: usize,
}

impl<'a, T: Float> Overreadable<'a, T> {
    fn new(rows: Rows<'a, T>, lanes: usize) -> Result<Self> {
        let first_copied = rows.rows().saturating_sub(lanes.div_ceil(rows.width()));
        let last_rows = &rows.data()[first_copied * rows.width()..];
        let mut tail = crate::memory::zeros(last_rows.len() + lanes)?;
        tail[..last_rows.len()].copy_from_slice(last_rows);
        Ok(Self { rows, tail, first_copied })
    }

    #[inline(always)]
    fn row(&self, row: usize) -> *const T {
        match row.checked_sub(self.first_copied) {
            None => self.rows.data().as_ptr().wrapping_add(row * self.rows.width()),
            Some(row) => self.tail.as_ptr().wrapping_add(row * self.rows.width()),
        }
    }
}

/// Built only by [`with_panels`], whose checks the unsafe blocks below rely on.
struct WeightGradient<'a, T> {
    input: Rows<'a, T>,
    gradient: Overreadable<'a, T>,
    map: &'a KernelMap,
    panels: &'a Panels,
    /// The tiles of each partial sum.
    parts: Chunks,
    /// For each partial sum, a packed matrix for each offset.
    sums: SharedMut<'a, T>,
    exec: &'a dyn Executor,
}

/// The share of one partial sum that a task computes.
struct Task<'a> {
    part: usize,
    panels: &'a [Panel],
    offsets: Range<usize>,
}

impl<T: Float> Kernel<T> for WeightGradient<'_, T> {
    type Output = Result<()>;

    fn run<L: Lanes<T>>(self, lanes: L) -> Result<()> {
        // Offsets and columns are independent, so their cuts may follow the thread count.
        let wanted = (10 * (self.exec.threads() - 1)).div_ceil(self.parts.count().max(1));
        let offsets = Chunks::at_most(self.map.volume(), wanted);
        let blocks = Chunks::at_most(self.panels.list.len(), wanted / offsets.count());
        let parts = self.parts.count();
        let scratch = || Ok((Lookahead::default(), vec![Vec::new(); offsets.size()]));
        let tasks = parts * offsets.count() * blocks.count();
        exec::try_for_each_with(self.exec, tasks, scratch, |(lookahead, waiting), task| {
            let (part, rest) = (task % parts, task / parts);
            let panels = &self.panels.list[blocks.range(rest % blocks.count())];
            // A kernel's centre is its middle offset and has the most pairs, so it goes first.
            let share = (rest / blocks.count() + (offsets.count() - 1) / 2) % offsets.count();
            let task = Task { part, panels, offsets: offsets.range(share) };
            for tile in self.parts.range(part) {
                lookahead.clear();
                if tile + 1 < self.parts.range(part).end && task.offsets.len() == self.map.volume()
                {
                    self.look_ahead(tile + 1, lookahead);
                }
                lanes.enter(
                    #[inline(always)]
                    || self.multiply(lanes, &task, tile, lookahead, waiting),
                );
            }
            Ok(())
        })
    }
}

impl<T: Float> WeightGradient<'_, T> {
    fn look_ahead(&self, tile: usize, list: &mut Lookahead) {
        let (sources, targets) = (self.map.main_sources(tile), self.map.tile_targets(tile));
        for (matrix, rows) in [(self.input, sources), (self.gradient.rows, targets)] {
            list.add(matrix.data().as_ptr(), matrix.width(), rows, 0..matrix.width());
        }
    }

    /// Adds a tile's pairs to those that wait for each offset, and sums every full batch. The
    /// part's last tile sums the rest.
    #[inline(always)]
    fn multiply<L: Lanes<T>>(
        &self,
        lanes: L,
        task: &Task<'_>,
        number: usize,
        lookahead: &Lookahead,
        waiting: &mut [Vec<RowPair<T>>],
    ) {
        let (tile, targets) = (&self.map.tiles()[number], self.map.tile_targets(number));
        let (input, width) = (self.input.data().as_ptr(), self.input.width());
        let steps = task.panels.len() * self.panels.depth.div_ceil(TALL);
        let mut pace = lookahead.over(tile.sources.len() * steps / BATCH);
        for (offset, pairs) in self.map.groups(tile) {
            if !task.offsets.contains(&offset) {
                continue;
            }
            let rows = &mut waiting[offset - task.offsets.start];
            let members = tile.sources[pairs.clone()].iter().zip(&tile.slots[pairs]);
            rows.extend(members.map(|(&source, &slot)| {
                let gradient = self.gradient.row(targets[usize::from(slot)] as usize);
                (input.wrapping_add(source as usize * width), gradient)
            }));
            for batch in rows.as_chunks::<BATCH>().0 {
                self.multiply_batch(lanes, task, offset, batch, &mut pace);
            }
            rows.drain(..rows.len() / BATCH * BATCH);
        }
        if number + 1 == self.parts.range(task.part).end {
            for (offset, rows) in
                task.offsets.clone().zip(waiting).filter(|(_, rows)| !rows.is_empty())
            {
                self.multiply_batch(lanes, task, offset, rows, &mut pace);
                rows.clear();
            }
        }
    }

    #[inline(always)]
    fn multiply_batch<L: Lanes<T>>(
        &self,
        lanes: L,
        task: &Task<'_>,
        offset: usize,
        rows: &[RowPair<T>],
        pace: &mut Pace<'_>,
    ) {
        let (columns, depth) = (self.panels.columns(task.panels), self.panels.depth);
        let matrix = (task.part * self.map.volume() + offset) * self.panels.matrix_len();
        // SAFETY: only this task has these columns of this offset in this partial sum.
        let sums = unsafe { self.sums.part(matrix + columns.start * depth, columns.len() * depth) };
        for panel in task.panels {
            let operands = Paired { rows, channel: panel.input, column: panel.output };
            let sums = sums[(panel.column - columns.start) * depth..].as_mut_ptr();
            // SAFETY: a map's pairs are rows of both matrices, a panel's group lies inside an input
            // row, and its vectors end less than one past a gradient row.
            with_vectors!(panel.vectors, L, VECTORS => unsafe {
                operands.add_to_panel::<L, VECTORS>(lanes, sums, depth, pace);
            });
        }
    }
}

/// The addresses of an input row and of the gradient row that it is paired with.
type RowPair<T> = (*const T, *const T);

/// A few channels of input rows, times a panel of the gradient rows that they are paired with.
#[derive(Clone, Copy)]
struct Paired<'a, T> {
    rows: &'a [RowPair<T>],
    channel: usize,
    column: usize,
}

impl<T: Copy> Paired<'_, T> {
    /// Adds `depth` channels to a packed panel.
    ///
    /// # Safety
    /// The panel must have that many rows, and the input rows that many channels left.
    #[inline(always)]
    unsafe fn add_to_panel<L: Lanes<T>, const VECTORS: usize>(
        mut self,
        lanes: L,
        mut sums: *mut T,
        mut depth: usize,
        pace: &mut Pace<'_>,
    ) {
        while depth > 0 {
            pace.step();
            // SAFETY: no tile is taller than the channels left.
            let done = unsafe {
                match depth {
                    TALL.. if takes_tall(depth) => self.add_to::<L, TALL, VECTORS>(lanes, sums),
                    SHORT.. => self.add_to::<L, SHORT, VECTORS>(lanes, sums),
                    3 => self.add_to::<L, 3, VECTORS>(lanes, sums),
                    2 => self.add_to::<L, 2, VECTORS>(lanes, sums),
                    _ => self.add_to::<L, 1, VECTORS>(lanes, sums),
                }
            };
            sums = sums.wrapping_add(done * VECTORS * L::LANES);
            (self.channel, depth) = (self.channel + done, depth - done);
        }
    }

    /// Adds to `ROWS` consecutive rows of a packed panel, and returns `ROWS`.
    #[inline(always)]
    unsafe fn add_to<L: Lanes<T>, const ROWS: usize, const VECTORS: usize>(
        self,
        lanes: L,
        first: *mut T,
    ) -> usize {
        let to = |row: usize| first.wrapping_add(row * VECTORS * L::LANES);
        // SAFETY: promised to `add_to_panel`.
        unsafe { accumulate::<T, L, ROWS, VECTORS>(lanes, self, |row| to(row), to) };
        ROWS
    }
}

impl<T: Copy> Operands<T> for Paired<'_, T> {
    #[inline(always)]
    fn depth(self) -> usize {
        self.rows.len()
    }

    #[inline(always)]
    unsafe fn scalar(self, step: usize, row: usize) -> *const T {
        // SAFETY: the caller's promise.
        unsafe { self.rows.get_unchecked(step) }.0.wrapping_add(self.channel + row)
    }

    #[inline(always)]
    unsafe fn vectors(self, step: usize, _width: usize) -> *const T {
        // SAFETY: the caller's promise.
        unsafe { self.rows.get_unchecked(step) }.1.wrapping_add(self.column)
    }
}
