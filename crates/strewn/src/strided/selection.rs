//! Reading and writing the elements that index arrays and masks pick.
//!
//! The indices become one array of byte offsets. The indexed array is then restrided to the shape
//! of the selection, with stride zero where the offsets move, and one plan walks all three.

use std::ops::Range;

use super::elementwise::Snapshot;
use super::layout::{Layout, common_shape};
use super::offsets::{add_indexed, masked};
use super::plan::{DTypePolicy, Plan};
use super::split::for_each_piece;
use super::transfer::{EVERY, OFFSETS, Transfer};
use super::view::{View, ViewMut};
use super::{Binary, binary_in_place};
use crate::error::{Error, Result, ensure};
use crate::exec::Executor;
use crate::{DType, memory};

/// What a [`Selection`] takes along the next axes.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub enum Selector<'a> {
    /// The whole of one axis, as `:` does in NumPy.
    All,
    /// The whole of as many axes as the other selectors leave, as `...` does.
    Ellipsis,
    /// These positions along one axis, in any integer type. Negative ones count from the end.
    Indices(&'a View<'a>),
    /// The positions where these booleans are true, along as many axes as they have.
    Mask(&'a View<'a>),
}

/// Elements of an array, picked as by NumPy's advanced indexing. Every index has been checked.
///
/// The index arrays broadcast together, and a mask counts as a vector of its true positions. Their
/// common shape takes the place of the indexed axes if the selectors are neighbours, and otherwise
/// comes first. A selection serves any array with the layout that it was made for.
#[derive(Debug, Clone)]
pub struct Selection {
    array: Layout,
    /// The array in the selection's shape, standing still along the axes that `offsets` has.
    restrided: Layout,
    offsets: Vec<i64>,
    /// The offsets in the selection's shape.
    offset_layout: Layout,
}

impl Selection {
    /// Selects from arrays with this layout. Axes after the last selector are taken whole.
    ///
    /// # Errors
    /// [`Error::Selection`] if an index is out of range or not an integer, if index arrays do not
    /// broadcast, if a mask differs in shape from its axes, or if there are too many selectors.
    /// [`Error::Overflow`] or [`Error::OutOfMemory`] if the selection is too large.
    pub fn new(array: &Layout, selectors: &[Selector<'_>], exec: &dyn Executor) -> Result<Self> {
        let mut indices = Vec::new();
        let mut masks = Vec::new();
        let mut whole = Vec::new();
        let mut places = Vec::new();
        let spans = axes_of(array, selectors)?;
        for (place, (selector, axes)) in selectors.iter().zip(&spans).enumerate() {
            match *selector {
                Selector::All | Selector::Ellipsis => {
                    whole.extend(axes.clone());
                    continue;
                }
                Selector::Indices(view) => indices.push((expect_integers(view)?, axes.start)),
                Selector::Mask(view) => masks.push(mask_offsets(view, array, axes, exec)?),
            }
            places.push(place);
        }
        whole.extend(spans.last().map_or(0, |axes| axes.end)..array.ndim());
        let are_neighbours = places.windows(2).all(|pair| pair[1] == pair[0] + 1);
        let before = places.first().filter(|_| are_neighbours).map_or(0, |&it| spans[it].start);

        let (offsets, picked) = combine(array, &indices, masks, exec)?;
        let axis = |&axis: &usize| (array.shape()[axis], array.strides()[axis]);
        let still = |(len, _)| (len, 0);
        let outer = whole[..before].iter().map(axis);
        let inner = whole[before..].iter().map(axis);
        let restrided = outer.clone().chain(picked.axes().map(still)).chain(inner.clone());
        let restrided = array.with_axes(restrided)?;
        let offset_layout = picked.with_axes(picked.axes().chain(inner.map(|_| (1, 0))))?;
        Ok(Self { array: array.clone(), restrided, offsets, offset_layout })
    }

    /// The shape of the selected elements.
    pub fn shape(&self) -> &[usize] {
        self.restrided.shape()
    }

    /// Copies the selected elements of `array` to `out`.
    ///
    /// # Errors
    /// [`Error::Shape`] if `array` has another layout, or `out` another shape than the selection.
    /// [`Error::DType`] if they differ in type or byte order.
    pub fn get(&self, array: &View<'_>, out: &mut ViewMut<'_>, exec: &dyn Executor) -> Result<()> {
        self.expect_operands(array, out)?;
        let found = out.shape();
        let shape = self.shape();
        ensure!(
            found == shape,
            Shape,
            "the output has shape {found:?}, but the selection {shape:?}"
        );
        ensure!(
            array.has_swapped_bytes() == out.has_swapped_bytes(),
            DType,
            "the output and the array differ in byte order"
        );
        if array.may_overlap(out.operand()) {
            let mut result = Snapshot::new(&out.view(), out.has_swapped_bytes(), exec)?;
            self.get(array, &mut result.view_mut()?, exec)?;
            return super::copy(&result.view(), out, exec);
        }
        let transfer = Transfer::new(&self.offsets, array, out.operand());
        // SAFETY: the views have the plan's layouts and are apart, and pieces share no output.
        self.plan(out).in_parallel(exec, &|piece| unsafe { transfer.run::<false>(piece, EVERY) });
        Ok(())
    }

    /// Copies `values`, which broadcast to the selection's shape, to the selected elements of
    /// `array`. Where an index is repeated, its last value stays.
    ///
    /// # Errors
    /// [`Error::Shape`] if `array` has another layout, or `values` do not broadcast.
    /// [`Error::DType`] if they differ in type.
    pub fn set(
        &self,
        array: &mut ViewMut<'_>,
        values: &View<'_>,
        exec: &dyn Executor,
    ) -> Result<()> {
        self.expect_operands(array, values)?;
        values.expect_broadcasts_to(self.shape())?;
        let swapped = array.has_swapped_bytes();
        if values.has_swapped_bytes() != swapped || values.may_overlap(array.operand()) {
            return self.set(array, &Snapshot::new(values, swapped, exec)?.view(), exec);
        }
        let plan = self.plan(values);
        let transfer = Transfer::new(&self.offsets, array.operand(), values);
        let grain = plan.grain();
        if plan.workloads() <= grain || self.offsets.is_sorted_by(|a, b| a < b) {
            // SAFETY: as in `get`. There is one piece, or no offset is repeated.
            plan.in_parallel(exec, &|piece| unsafe { transfer.run::<true>(piece, EVERY) });
            return Ok(());
        }
        // An index may be repeated, so all writes to one element must stay on one thread, in order.
        let cut = |piece: &Plan| {
            let whole = (0..piece.axes.len()).filter(|&it| piece.axes[it].strides[OFFSETS] == 0);
            piece.clean_cut(whole).filter(|_| piece.workloads() > grain)
        };
        let pieces: Vec<_> = plan.split_while(cut).collect();
        let shares = self.shares(transfer.unit(&pieces[0]).0, exec.threads() / pieces.len());
        for_each_piece(exec, pieces.len() * shares.len(), &|task| {
            let piece = &pieces[task / shares.len()];
            let share = &shares[task % shares.len()];
            // SAFETY: as in `get`. Pieces differ along a whole axis, and shares in their offsets.
            unsafe { transfer.run::<true>(piece, share.clone()) };
        });
        Ok(())
    }

    /// Ranges of offsets for up to `threads` threads, which each read every offset and write only
    /// their own. That pays if an offset stands for a cache line or more.
    fn shares(&self, bytes: usize, threads: usize) -> Vec<Range<i64>> {
        let mut sample: Vec<_> =
            self.offsets.iter().step_by(self.offsets.len().div_ceil(256)).collect();
        sample.sort_unstable();
        let count = if bytes < memory::LINE { 1 } else { threads.clamp(1, 16) };
        let bound = |share: usize| match share {
            0 => EVERY.start,
            _ => sample.get(share * sample.len() / count).map_or(EVERY.end, |&&offset| offset),
        };
        (0..count).map(|share| bound(share)..bound(share + 1)).collect()
    }

    fn expect_operands(&self, array: &Layout, other: &Layout) -> Result<()> {
        ensure!(
            *array == self.array,
            Shape,
            "the selection is for {:?}, not {array:?}",
            self.array
        );
        DTypePolicy::InputsSame.check(&[array, other], &[])
    }

    /// The offsets come first, so that the plan meets them in row-major order.
    fn plan(&self, packed: &Layout) -> Plan {
        Plan::over(self.shape(), &[&self.offset_layout, packed, &self.restrided], 0)
    }
}

/// The axes of `array` that each selector takes.
fn axes_of(array: &Layout, selectors: &[Selector<'_>]) -> Result<Vec<Range<usize>>> {
    let width = |selector: &Selector<'_>| match selector {
        Selector::All | Selector::Indices(_) => Some(1),
        Selector::Mask(mask) => Some(mask.ndim()),
        Selector::Ellipsis => None,
    };
    let taken = selectors.iter().filter_map(width).sum::<usize>();
    let shape = array.shape();
    ensure!(taken <= shape.len(), Selection, "{taken} indices are too many for shape {shape:?}");
    let ellipses = selectors.iter().filter(|selector| width(selector).is_none()).count();
    ensure!(ellipses <= 1, Selection, "an index can have one ellipsis, not {ellipses}");
    let mut end = 0;
    let span = |selector| {
        let start = end;
        end += width(selector).unwrap_or(shape.len() - taken);
        start..end
    };
    Ok(selectors.iter().map(span).collect())
}

fn expect_integers<'a>(indices: &'a View<'a>) -> Result<&'a View<'a>> {
    let dtype = indices.dtype();
    ensure!(
        !dtype.is_float() && dtype != DType::Bool,
        Selection,
        "indices are {dtype}, not integers"
    );
    Ok(indices)
}

fn mask_offsets(
    mask: &View<'_>,
    array: &Layout,
    axes: &Range<usize>,
    exec: &dyn Executor,
) -> Result<Vec<i64>> {
    ensure!(mask.dtype() == DType::Bool, Selection, "a mask is {}, not bool", mask.dtype());
    let covered = array.with_axes(array.axes().skip(axes.start).take(axes.len()))?;
    ensure!(
        mask.shape() == covered.shape(),
        Selection,
        "a mask of shape {:?} does not match axes {axes:?} of shape {:?}",
        mask.shape(),
        array.shape()
    );
    masked(mask, &covered, exec)
}

/// The sums of the offsets of all index arrays and masks, and their layout.
fn combine(
    array: &Layout,
    indices: &[(&View<'_>, usize)],
    mut masks: Vec<Vec<i64>>,
    exec: &dyn Executor,
) -> Result<(Vec<i64>, Layout)> {
    let vectors = masks.iter().map(|mask| Layout::contiguous(DType::I64, &[mask.len()]));
    let vectors = vectors.collect::<Result<Vec<_>>>()?;
    let layouts: Vec<_> = indices.iter().map(|(view, _)| view.layout()).chain(&vectors).collect();
    let shape =
        common_shape(&layouts).map_err(|cause| Error::Selection(format!("index {cause}")))?;
    let layout = Layout::contiguous(DType::I64, &shape)?;
    let mut offsets = match masks.pop_if(|mask| mask.len() == layout.len()) {
        Some(offsets) => offsets,
        None => memory::zeros(layout.len())?,
    };
    for mask in &masks {
        let mut sums = ViewMut::new(&mut offsets, layout.shape())?;
        binary_in_place(Binary::Add, &mut sums, &View::new(mask, &[mask.len()])?, exec)?;
    }
    for &(view, axis) in indices {
        if view.ndim() == 0 && layout.is_empty() {
            // NumPy checks a plain integer even if nothing is selected.
            add_indexed(&mut [0], &[], view, array, axis, exec)?;
        }
        add_indexed(&mut offsets, layout.shape(), view, array, axis, exec)?;
    }
    Ok((offsets, layout))
}
