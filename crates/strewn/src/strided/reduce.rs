//! Reductions over any set of axes.

use std::sync::{Mutex, PoisonError};

use super::elementwise::Snapshot;
use super::folds::Reducer;
use super::layout::{Layout, PerAxis, reduced_shape};
use super::plan::Plan;
use super::split::for_each_piece;
use super::stage::Port;
use super::sweep::{INPUT, Job, Results, Sweep, Tiling};
use super::table::operations;
use super::view::{View, ViewMut};
use crate::DType::{self, Bool, F64, I64, U64};
use crate::error::{Result, ensure};
use crate::exec::Executor;

operations! {
    /// A way to combine many elements into one.
    Reduction {
        /// Floats are added in `f64`, and integers wrap at 64 bits.
        Sum "sum",
        /// Floats are multiplied one after another, and integers wrap at 64 bits.
        Product "prod",
        Mean "mean",
        /// NaN if any element is.
        Min "min",
        /// NaN if any element is.
        Max "max",
        All "all",
        Any "any",
        /// The position of the first NaN or else of the first minimum, counting in row-major order
        /// through the reduced axes.
        ArgMin "argmin",
        /// As `ArgMin`, for the maximum.
        ArgMax "argmax",
    }
}

impl Reduction {
    /// The type of the result for an input of `dtype`, which is NumPy's.
    pub fn output_dtype(self, dtype: DType) -> DType {
        match self {
            Self::All | Self::Any => Bool,
            Self::ArgMin | Self::ArgMax => I64,
            Self::Min | Self::Max => dtype,
            _ if dtype.is_float() => dtype,
            Self::Mean => F64,
            _ if dtype.is_signed() || dtype == Bool => I64,
            _ => U64,
        }
    }

    /// A row-major layout for the result. The reduced axes stay, with length 1, if `keep_axes`.
    ///
    /// # Errors
    /// [`Error::Argument`](crate::Error::Argument) if an axis is repeated or does not exist.
    pub fn output_layout(self, input: &Layout, axes: &[usize], keep_axes: bool) -> Result<Layout> {
        let shape = reduced_shape(input.shape(), input.axis_set(axes)?, keep_axes);
        Layout::contiguous(self.output_dtype(input.dtype()), &shape)
    }

    fn has_identity(self) -> bool {
        !matches!(self, Self::Min | Self::Max | Self::ArgMin | Self::ArgMax)
    }

    fn job(self, input: &View<'_>, out: &View<'_>, count: usize) -> Job {
        let dtype = input.dtype();
        let in_floats = out.dtype().is_float() || self == Self::Mean;
        // Booleans are counted as bytes of 0 and 1.
        let number = if dtype == Bool { DType::U8 } else { dtype };
        let reducer = match self {
            Self::Sum | Self::Mean if in_floats && !dtype.is_float() => Reducer::sum(F64),
            Self::Sum | Self::Mean => Reducer::sum(number),
            Self::Product if in_floats && (!dtype.is_float() || out.dtype() == F64) => {
                Reducer::product(F64)
            }
            Self::Product => Reducer::product(dtype),
            Self::Min => Reducer::extreme::<false>(dtype),
            Self::Max => Reducer::extreme::<true>(dtype),
            Self::All => Reducer { reads: Bool, holds: Bool, ..Reducer::extreme::<false>(Bool) },
            Self::Any => Reducer { reads: Bool, holds: Bool, ..Reducer::extreme::<true>(Bool) },
            Self::ArgMin => Reducer::position::<false>(dtype),
            Self::ArgMax => Reducer::position::<true>(dtype),
        };
        let gives = match self {
            Self::ArgMin | Self::ArgMax => I64,
            // The least of no bytes is 255, which a cast from numbers makes a proper boolean.
            Self::All if out.dtype() == Bool => DType::U8,
            _ => reducer.holds,
        };
        let input = Port::new(input, reducer.reads);
        let output = Port::new(out, gives);
        Job { input, output, reducer, divisor: (self == Self::Mean).then_some(count as f64) }
    }
}

/// Reduces `input` over `axes` into `out`, which either lacks those axes or has them with length 1.
///
/// `out` may have any type, and [`Reduction::output_dtype`] is the usual one. Results are converted
/// to it as by [`copy`](super::copy). Over no elements, a sum is 0, a product is 1 and a mean is
/// NaN.
///
/// # Errors
/// [`Error::Argument`](crate::Error::Argument) if an axis is repeated or does not exist, or for an
/// extreme of no elements. [`Error::Shape`](crate::Error::Shape) if `out` has another shape.
pub fn reduce(
    reduction: Reduction,
    input: &View<'_>,
    axes: &[usize],
    out: &mut ViewMut<'_>,
    exec: &dyn Executor,
) -> Result<()> {
    let shape = input.shape();
    let reduced = input.axis_set(axes)?;
    let output = out.with_reduced_axes(shape, reduced)?;
    let count = axes.iter().map(|&axis| shape[axis]).product();
    ensure!(
        count > 0 || reduction.has_identity(),
        Argument,
        "{} needs an element, but axes {axes:?} of shape {shape:?} hold none",
        reduction.name()
    );
    if input.may_overlap(out.operand()) {
        return reduce(reduction, &Snapshot::new(input, false, exec)?.view(), axes, out, exec);
    }
    let job = reduction.job(input, out.operand(), count);
    let positions = positions(shape, if job.reducer.locates { reduced } else { 0 })?;
    let plan = Plan::over(shape, &[&positions, input, &output], reduced);
    // SAFETY: the plan is over the job's views, which are apart, and `out` is held exclusively.
    unsafe { share(plan, &job, exec) };
    Ok(())
}

/// A layout whose offsets count through the `reduced` axes in row-major order.
fn positions(shape: &[usize], reduced: u64) -> Result<Layout> {
    let mut strides = PerAxis::from_elem(0, shape.len());
    let mut count = 1;
    for axis in (0..shape.len()).rev().filter(|axis| reduced >> axis & 1 == 1) {
        strides[axis] = count;
        count *= shape[axis] as isize;
    }
    Layout::new(DType::U8, shape, &strides)
}

/// The most output elements of a piece that is split along a reduced axis. Each part has cells for
/// them all, so this bounds the memory and the merging.
const FEW_OUTPUTS: usize = 2048;
/// Cutting between fewer output elements is better only if it leaves the input in whole pages.
const STRETCH_BYTES: usize = 4096;

/// Cuts the plan into groups of output elements, and a group that is still large into parts of its
/// reduced axes, whose results are merged in order. The cuts depend on the shape alone.
///
/// # Safety
/// The plan's offsets must be elements of the job's ports, and nothing else may use the output.
unsafe fn share(plan: Plan, job: &Job, exec: &dyn Executor) {
    let grain = plan.grain();
    if plan.workloads() <= grain {
        // SAFETY: the caller's promise.
        return unsafe { complete(&plan, job, &Tiling::new(&plan, job)) };
    }
    let between_outputs = |piece: &Plan| {
        let is_clean = |&axis: &usize| {
            piece.axes[axis].len / 2 * piece.axes[axis].strides[INPUT].unsigned_abs()
                >= STRETCH_BYTES
        };
        let clean = (piece.reduced..piece.axes.len()).rfind(is_clean);
        let forced = || piece.output_cut().filter(|_| piece.output_elements() > FEW_OUTPUTS);
        clean.or_else(forced).filter(|_| piece.workloads() > grain)
    };
    // The outermost axis goes first, which keeps each part's positions consecutive.
    let within_outputs = |piece: &Plan| {
        let is_divisible = piece.workloads() > grain && !job.reducer.is_ordered;
        (0..piece.reduced).rfind(|&axis| is_divisible && piece.axes[axis].len > 1)
    };
    let mut groups = Vec::new();
    let mut parts = Vec::new();
    for group in plan.split_while(between_outputs) {
        let tiling = Tiling::new(&group, job);
        let first = parts.len();
        let pending = |part| (groups.len(), part, Mutex::new(Vec::new()));
        parts.extend(group.split_while(within_outputs).map(pending));
        groups.push((tiling, first..parts.len()));
    }
    for_each_piece(exec, parts.len(), &|number| {
        let (group, part, pending) = &parts[number];
        let tiling = &groups[*group].0;
        if part.is_final() && !part.accumulates() {
            // SAFETY: the caller's promise, and no other part has these output elements.
            return unsafe { complete(part, job, tiling) };
        }
        let mut pending = pending.lock().unwrap_or_else(PoisonError::into_inner);
        Sweep::new(job, tiling, part).for_each_tile(&mut |sweep, tile| {
            let mut results = Results::new(job, tiling);
            // SAFETY: the caller's promise.
            unsafe { sweep.accumulate(tile, &mut results) };
            pending.push(results);
        });
    });
    for (tiling, range) in groups.into_iter().filter(|(_, range)| range.len() > 1) {
        let tiles = |(_, _, pending): &mut (_, _, Mutex<Vec<Results>>)| {
            std::mem::take(pending.get_mut().unwrap_or_else(PoisonError::into_inner)).into_iter()
        };
        let mut pending: Vec<_> = parts[range.clone()].iter_mut().map(tiles).collect();
        Sweep::new(job, &tiling, &parts[range.start].1).for_each_tile(&mut |sweep, tile| {
            let mut results = pending.iter_mut().flat_map(Iterator::next);
            let mut total = results.next().expect("every part has results for every tile");
            // SAFETY: the caller's promise, and the parts of a group share a tiling.
            unsafe {
                results.for_each(|mut later| sweep.merge(tile, &mut total, &mut later));
                sweep.store(tile, &mut total);
            }
        });
    }
}

/// Computes and stores all output elements of `plan`.
///
/// # Safety
/// As for [`share`].
unsafe fn complete(plan: &Plan, job: &Job, tiling: &Tiling) {
    let mut results = Results::new(job, tiling);
    // SAFETY: the caller's promise.
    Sweep::new(job, tiling, plan).for_each_tile(&mut |sweep, tile| unsafe {
        sweep.accumulate(tile, &mut results);
        sweep.store(tile, &mut results);
    });
}
