//! `gradient[offset] = sum of outer(input[source], output_gradient[target])` over a map's pairs.

use std::ops::Range;

use super::int16_staging::{self, Int16Stage, Shortcut};
use super::staging::{BATCH, RowPair, Stage};
use crate::coords::KernelMap;
use crate::exec::{self, Chunks, Executor, SharedMut};
use crate::gemm::int16::{self, Int16};
use crate::gemm::{Panel, Panels, check_len};
use crate::simd::{Kernel, Lanes, TileShape};
use crate::{Element, Float, Result, Rows};

/// Clearing and merging a partial sum costs about as much as ten pairs per offset: with this many
/// it is lost in the noise.
const PAIRS_PER_OFFSET_AND_PARTIAL: usize = 1024;
const MAX_PARTIALS: usize = 64;
/// In a narrower layer, converting each pair to int16 costs more than it saves.
const FEWEST_CHANNELS: usize = 64;

/// Overwrites `out`, of shape (offsets, input channels / groups, output channels), with the
/// gradient of [`forward`](super::forward) in its weights. Half types are summed in `f32`.
///
/// # Errors
/// If the operands disagree in rows, channels or offsets, or the groups do not divide the channels.
pub fn weight_gradient<S: Element<Wide: Float>>(
    input: Rows<'_, S>,
    output_gradient: Rows<'_, S>,
    map: &KernelMap,
    groups: usize,
    out: &mut [S::Wide],
    exec: &dyn Executor,
) -> Result<()> {
    let shape = TileShape::native();
    let panels = Panels::new::<S::Wide>(shape, input.width(), output_gradient.width(), groups)?;
    with_panels(input, output_gradient, map, &panels, None, out, exec)
}

/// As [`weight_gradient`], with products in int16 where that is faster and about as accurate as
/// TF32.
///
/// # Errors
/// As for [`weight_gradient`].
pub fn weight_gradient_int16<S: Element<Wide = f32>>(
    input: Rows<'_, S>,
    output_gradient: Rows<'_, S>,
    map: &KernelMap,
    groups: usize,
    out: &mut [f32],
    exec: &dyn Executor,
) -> Result<()> {
    let shape = TileShape::native();
    let is_wide = input.width().min(output_gradient.width()) >= FEWEST_CHANNELS;
    if !(is_wide && groups == 1 && int16::is_fused(shape).is_some()) {
        return weight_gradient(input, output_gradient, map, groups, out, exec);
    }
    in_int16(input, output_gradient, map, shape, out, exec)
}

pub(super) fn in_int16<S: Element<Wide = f32>>(
    input: Rows<'_, S>,
    gradient: Rows<'_, S>,
    map: &KernelMap,
    shape: TileShape,
    out: &mut [f32],
    exec: &dyn Executor,
) -> Result<()> {
    let panels = Panels::new::<Int16>(shape, input.width(), gradient.width(), 1)?;
    let stage = || Ok(Box::new(Int16Stage::new([input.data(), gradient.data()], &panels)?) as _);
    with_panels(input, gradient, map, &panels, Some(&stage), out, exec)
}

/// Makes a thread's [`Shortcut`].
type NewShortcut<'a, T> = dyn Fn() -> Result<Box<dyn Shortcut<T> + 'a>> + Sync + 'a;

pub(super) fn with_panels<S: Element<Wide: Float>>(
    input: Rows<'_, S>,
    gradient: Rows<'_, S>,
    map: &KernelMap,
    panels: &Panels,
    shortcut: Option<&NewShortcut<'_, S::Wide>>,
    out: &mut [S::Wide],
    exec: &dyn Executor,
) -> Result<()> {
    input.expect_shape("the input", map.sources(), panels.inputs)?;
    gradient.expect_shape("the output gradient", map.targets(), panels.outputs)?;
    check_len("the kernel gradient", out.len(), [map.volume(), panels.depth, panels.outputs])?;
    if out.is_empty() {
        return Ok(());
    }
    // The tiles of each partial sum depend on the map alone, so the bits do too.
    let partials = map.pair_count() / map.volume() / PAIRS_PER_OFFSET_AND_PARTIAL;
    let parts = Chunks::at_most(map.tiles().len(), partials.min(MAX_PARTIALS));
    let mut partials =
        exec::aligned_zeros(exec, parts.count() * map.volume(), panels.matrix_len())?;
    let sums = SharedMut::new(&mut partials);
    panels.shape.run(WeightGradient {
        input,
        gradient,
        map,
        panels,
        shortcut,
        parts,
        sums,
        exec,
    })?;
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
    let packed_len = panels.matrix_len();
    let matrix_len = panels.depth * panels.outputs;
    let chunks = Chunks::by_cost(volume, partials.len() / volume);
    exec::for_each_chunk_mut(exec, out, chunks.size() * matrix_len, |chunk, out| {
        out.fill(T::ZERO);
        for (offset, matrix) in chunks.range(chunk).zip(out.chunks_exact_mut(matrix_len)) {
            for packed in partials.chunks_exact(packed_len).skip(offset).step_by(volume) {
                for panel in &panels.list {
                    let packed = &packed[panel.column * panels.depth..];
                    let packed = packed.chunks_exact(panel.vectors * panels.packing.lanes);
                    for (row, packed) in matrix.chunks_exact_mut(panels.outputs).zip(packed) {
                        let row = &mut row[panel.output..][..panel.channels];
                        row.iter_mut().zip(packed).for_each(|(sum, value)| *sum += *value);
                    }
                }
            }
        }
    });
}

/// Built only by [`with_panels`], whose checks the unsafe blocks below rely on.
struct WeightGradient<'a, 'b, S: Element> {
    input: Rows<'a, S>,
    gradient: Rows<'a, S>,
    map: &'a KernelMap,
    panels: &'a Panels,
    shortcut: Option<&'a NewShortcut<'b, S::Wide>>,
    /// The tiles of each partial sum.
    parts: Chunks,
    /// For each partial sum, a packed matrix for each offset.
    sums: SharedMut<'a, S::Wide>,
    exec: &'a dyn Executor,
}

/// The share of one partial sum that a task computes.
struct Task<'a> {
    part: usize,
    panels: &'a [Panel],
    offsets: Range<usize>,
}

impl<T: Float, S: Element<Wide = T>> Kernel<T> for WeightGradient<'_, '_, S> {
    type Output = Result<()>;

    fn run<L: Lanes<T>>(self, lanes: L) -> Result<()> {
        // Offsets and columns are independent, so their cuts may follow the thread count.
        let wanted = (10 * (self.exec.threads() - 1)).div_ceil(self.parts.count().max(1));
        let offsets = Chunks::at_most(self.map.volume(), wanted);
        // A shortcut takes or leaves all columns of a batch together.
        let cuts = if self.shortcut.is_some() { 1 } else { wanted / offsets.count() };
        let blocks = Chunks::at_most(self.panels.list.len(), cuts);
        let parts = self.parts.count();
        let scratch = || {
            let matrices = [self.input.data(), self.gradient.data()];
            let stage = Stage::new(matrices, self.panels, blocks.size() * L::WIDEST * L::LANES)?;
            let shortcut = self.shortcut.map(|new| new()).transpose()?;
            Ok((stage, shortcut, vec![Vec::new(); offsets.size()]))
        };
        let tasks = parts * offsets.count() * blocks.count();
        exec::try_for_each_with(self.exec, tasks, scratch, |(stage, shortcut, waiting), task| {
            let part = task % parts;
            let rest = task / parts;
            let panels = &self.panels.list[blocks.range(rest % blocks.count())];
            // A kernel's centre is its middle offset and has the most pairs, so it goes first.
            let share = (rest / blocks.count() + (offsets.count() - 1) / 2) % offsets.count();
            let task = Task { part, panels, offsets: offsets.range(share) };
            // SAFETY: only this task has these columns of these offsets in this partial sum.
            let own = |sums: Range<usize>| unsafe { self.sums.part(sums.start, sums.len()) };
            let mut sums: Vec<_> =
                task.offsets.clone().map(|at| own(self.sums_of(&task, at))).collect();
            // A batch is summed only when the next is known, to be fetched in the meantime.
            let mut held = Vec::with_capacity(BATCH);
            let mut held_offset = task.offsets.start;
            self.for_each_batch(&task, waiting, &mut |offset, next| {
                let sums = &mut *sums[held_offset - task.offsets.start];
                if !held.is_empty()
                    && !shortcut.as_mut().is_some_and(|own| own.try_add(&held, next, sums))
                {
                    for (number, pairs) in held.chunks(BATCH).enumerate() {
                        let next = next.chunks(BATCH).nth(number).unwrap_or_default();
                        lanes.enter(
                            #[inline(always)]
                            // SAFETY: the lanes are those of the panels' shape.
                            || unsafe { stage.add(lanes, pairs, next, panels, sums) },
                        );
                    }
                }
                next.clone_into(&mut held);
                held_offset = offset;
            });
            Ok(())
        })
    }
}

impl<S: Element> WeightGradient<'_, '_, S> {
    /// Calls `take(offset, pairs)` whenever an offset has a full batch, then with each offset's
    /// rest, and last with no pairs.
    fn for_each_batch(
        &self,
        task: &Task<'_>,
        waiting: &mut [Vec<RowPair>],
        take: &mut dyn FnMut(usize, &[RowPair]),
    ) {
        let inputs = self.input.width();
        let outputs = self.gradient.width();
        let size = if self.shortcut.is_some() { int16_staging::BATCH } else { BATCH };
        for number in self.parts.range(task.part) {
            let tile = &self.map.tiles()[number];
            let targets = self.map.tile_targets(number);
            for (offset, pairs) in self.map.groups(tile) {
                if !task.offsets.contains(&offset) {
                    continue;
                }
                let rows = &mut waiting[offset - task.offsets.start];
                let members = tile.sources[pairs.clone()].iter().zip(&tile.slots[pairs]);
                rows.extend(members.map(|(&source, &slot)| {
                    [source as usize * inputs, targets[usize::from(slot)] as usize * outputs]
                }));
                rows.chunks_exact(size).for_each(|batch| take(offset, batch));
                rows.drain(..rows.len() / size * size);
            }
        }
        for (offset, rows) in task.offsets.clone().zip(waiting).filter(|(_, rows)| !rows.is_empty())
        {
            take(offset, rows);
            rows.clear();
        }
        take(0, &[]);
    }

    /// Where a task's panels of one offset lie among the sums.
    fn sums_of(&self, task: &Task<'_>, offset: usize) -> Range<usize> {
        let columns = self.panels.columns(task.panels);
        let depth = self.panels.depth;
        let matrix = (task.part * self.map.volume() + offset) * self.panels.matrix_len();
        matrix + columns.start * depth..matrix + columns.end * depth
    }
}
