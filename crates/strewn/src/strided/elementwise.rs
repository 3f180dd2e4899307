//! Operations that compute each output element from one element of each input.

use super::cast::cast;
use super::copy_axis::CopyAxis;
use super::kernel::{Kernel, kernel, with_word};
use super::layout::Layout;
use super::moves::TileCopy;
use super::plan::{DTypePolicy, Plan};
use super::stage::Port;
use super::table::{Binary, Unary};
use super::tiles::{TILE_BYTES, walk};
use super::view::{Scalar, View, ViewMut};
use crate::error::{Result, ensure};
use crate::exec::Executor;
use crate::{DType, memory};

/// Copies `source` to `out`, broadcasting it and converting its type.
///
/// Integers wrap, floats round to the nearest float and truncate to an integer, and whatever is not
/// zero is true. A float out of an integer's range gives what NumPy gives on x86.
///
/// # Errors
/// [`Error::Shape`](crate::Error::Shape) if `source` does not broadcast to the shape of `out`.
pub fn copy(source: &View<'_>, out: &mut ViewMut<'_>, exec: &dyn Executor) -> Result<()> {
    let from = source.dtype();
    let to = out.dtype();
    let is_verbatim = from == to && source.has_swapped_bytes() == out.has_swapped_bytes();
    if !is_verbatim || source.may_overlap(out.operand()) {
        // SAFETY: the kernel is the cast between these types.
        return unsafe { apply(cast(from, to), &[(source, from)], out, to, exec) };
    }
    source.expect_broadcasts_to(out.shape())?;
    let ports = [out.operand(), source].map(|view| Port::new(view, to));
    Plan::over(out.shape(), &[out, source], 0).in_parallel(exec, &|piece| {
        let steps = piece.tile_shape(ports.len(), TILE_BYTES / to.size());
        walk(&piece.axes, &steps, piece.starts, &mut |tile| {
            let axis = |((len, to), (_, from))| CopyAxis { len, from, to };
            let tile_copy = TileCopy::new(
                tile.dims(0).zip(tile.dims(1)).map(axis),
                tile.ahead(1),
                tile.ahead(0),
            );
            let [target, source] =
                [0, 1].map(|it| ports[it].start.wrapping_offset(tile.offsets[it]));
            // SAFETY: the tile is in both views, which are apart, and no other tile writes it.
            unsafe { tile_copy.copy(to.size(), source, target) };
        });
    });
    Ok(())
}

/// Sets every element of `out` to `value`, converted as by [`copy`].
pub fn fill<T: Scalar>(out: &mut ViewMut<'_>, value: T, exec: &dyn Executor) {
    copy(&View::scalar(&value), out, exec).expect("one value broadcasts to any shape");
}

/// NumPy's `where`: takes each element from `if_true` where `condition` is not zero, and from
/// `if_false` elsewhere.
///
/// # Errors
/// [`Error::Shape`](crate::Error::Shape) if an input does not broadcast to the shape of `out`.
/// [`Error::DType`](crate::Error::DType) unless the two choices and `out` have one type.
pub fn select(
    condition: &View<'_>,
    if_true: &View<'_>,
    if_false: &View<'_>,
    out: &mut ViewMut<'_>,
    exec: &dyn Executor,
) -> Result<()> {
    DTypePolicy::AllSame.check(&[if_true, if_false], &[out])?;
    let dtype = out.dtype();
    let kernel =
        with_word!(dtype, W => kernel!(|flag: u8, a: W, b: W| if flag != 0 { a } else { b }));
    let inputs = [(condition, DType::Bool), (if_true, dtype), (if_false, dtype)];
    // SAFETY: the kernel takes a byte and two words of this size.
    unsafe { apply(kernel, &inputs, out, dtype, exec) }
}

/// Writes `operation` of each element of `input` to `out`.
///
/// # Errors
/// [`Error::Shape`](crate::Error::Shape) if `input` does not broadcast to the shape of `out`.
/// [`Error::DType`](crate::Error::DType) unless `out` has the type [`Unary::output_dtype`].
pub fn unary(
    operation: Unary,
    input: &View<'_>,
    out: &mut ViewMut<'_>,
    exec: &dyn Executor,
) -> Result<()> {
    expect_result(operation.name(), operation.output_dtype(input.dtype())?, out)?;
    let inner = operation.inner_loop(input.dtype());
    // SAFETY: a loop names the types of its kernel.
    unsafe { apply(inner.kernel, &[(input, inner.reads)], out, inner.writes, exec) }
}

/// Replaces each element of `target` by `operation` of it.
///
/// # Errors
/// [`Error::DType`](crate::Error::DType) if the result has another type.
pub fn unary_in_place(
    operation: Unary,
    target: &mut ViewMut<'_>,
    exec: &dyn Executor,
) -> Result<()> {
    let input = target.operand().clone();
    unary(operation, &input, target, exec)
}

/// Writes `operation` of each pair of elements of `a` and `b` to `out`.
///
/// # Errors
/// [`Error::Shape`](crate::Error::Shape) if an input does not broadcast to the shape of `out`.
/// [`Error::DType`](crate::Error::DType) unless the inputs have one type, and `out` has the type
/// [`Binary::output_dtype`].
pub fn binary(
    operation: Binary,
    a: &View<'_>,
    b: &View<'_>,
    out: &mut ViewMut<'_>,
    exec: &dyn Executor,
) -> Result<()> {
    DTypePolicy::InputsSame.check(&[a, b], &[])?;
    binary_as(operation, a.dtype(), a, b, out, exec)
}

/// As [`binary`] on inputs of `dtype`, converting each as it is read. They go straight to the type
/// that the operation works in: `f32` for a half type, `f64` for a quotient of integers, `u8` for a
/// comparison of booleans, and `bool` for a logical operation.
///
/// # Errors
/// Those of [`binary`], but the inputs may have any types.
pub fn binary_as(
    operation: Binary,
    dtype: DType,
    a: &View<'_>,
    b: &View<'_>,
    out: &mut ViewMut<'_>,
    exec: &dyn Executor,
) -> Result<()> {
    expect_result(operation.name(), operation.output_dtype(dtype)?, out)?;
    let inner = operation.inner_loop(dtype);
    let (a, b) = if operation.swaps_operands(dtype) { (b, a) } else { (a, b) };
    // SAFETY: a loop names the types of its kernel.
    unsafe { apply(inner.kernel, &[(a, inner.reads), (b, inner.reads)], out, inner.writes, exec) }
}

/// Replaces each element of `target` by `operation` of it and the element of `other`.
///
/// # Errors
/// Those of [`binary`].
pub fn binary_in_place(
    operation: Binary,
    target: &mut ViewMut<'_>,
    other: &View<'_>,
    exec: &dyn Executor,
) -> Result<()> {
    let input = target.operand().clone();
    binary(operation, &input, other, target, exec)
}

fn expect_result(operation: &str, dtype: DType, out: &Layout) -> Result<()> {
    let found = out.dtype();
    ensure!(found == dtype, DType, "the output is {found}, but {operation} gives {dtype} here");
    Ok(())
}

/// The most operands of a built-in operation.
const ARITY: usize = 4;

/// # Safety
/// Each view must come with the type that `kernel` has for it.
unsafe fn apply(
    kernel: Kernel,
    inputs: &[(&View<'_>, DType)],
    target: &mut ViewMut<'_>,
    writes: DType,
    exec: &dyn Executor,
) -> Result<()> {
    let out = target.operand();
    let mut layouts = [out.layout(); ARITY];
    let mut ports = [Port::new(out, writes); ARITY];
    for (at, &(input, reads)) in inputs.iter().enumerate() {
        input.expect_broadcasts_to(out.shape())?;
        (layouts[at + 1], ports[at + 1]) = (input.layout(), Port::new(input, reads));
        if input.may_overlap(out) {
            if !coincides(input, out) {
                let snapshot = Snapshot::new(input, false, exec)?;
                let view = snapshot.view();
                let mut inputs = inputs.to_vec();
                inputs[at].0 = &view;
                // SAFETY: the caller's promise.
                return unsafe { apply(kernel, &inputs, target, writes, exec) };
            }
            ports[at + 1] = ports[at + 1].aliased();
        }
    }
    let ports = &ports[..=inputs.len()];
    Plan::over(out.shape(), &layouts[..ports.len()], 0).in_parallel(exec, &|piece| {
        // SAFETY: the plan is over these views, its pieces share no output element, and the only
        // inputs that still overlap the output are marked.
        unsafe {
            match consecutive(piece, ports) {
                Some(operands) => kernel(&operands[..ports.len()], piece.workloads()),
                None => piece.stage_tiles(ports, 1, false, &mut |operands, tile| {
                    kernel(operands, tile.len());
                }),
            }
        }
    });
    Ok(())
}

/// Whether each element of `input` is the element of `out` that it goes into.
fn coincides(input: &View<'_>, out: &View<'_>) -> bool {
    let ndim = out.ndim();
    (input.start(), input.dtype().size()) == (out.start(), out.dtype().size())
        && (0..ndim).all(|axis| input.stride_within(ndim, axis) == out.stride_within(ndim, axis))
}

/// The operands' addresses, if a kernel can take the whole plan at once.
fn consecutive(plan: &Plan, ports: &[Port]) -> Option<[*mut u8; ARITY]> {
    let mut operands = [std::ptr::null_mut(); ARITY];
    for (at, port) in ports.iter().enumerate() {
        let is_packed = match &plan.axes[..] {
            [] => true,
            [axis] => axis.len > 0 && axis.strides[at] == port.stored_size() as isize,
            _ => false,
        };
        if !(is_packed && port.is_direct()) {
            return None;
        }
        operands[at] = port.start.wrapping_offset(plan.starts[at]);
    }
    Some(operands)
}

/// An input's values at one moment, for when an output would overwrite them too early.
pub(super) struct Snapshot {
    storage: Vec<u64>,
    layout: Layout,
}

impl Snapshot {
    /// Copies `view`, with its bytes swapped or not. What it repeats is stored once.
    pub(super) fn new(view: &View<'_>, swapped: bool, exec: &dyn Executor) -> Result<Self> {
        let distinct = view.without_repeats()?;
        let packed = Layout::for_result(view.dtype(), &[&distinct])?.with_swapped_bytes(swapped);
        let mut storage = memory::zeros::<u64>(packed.span().len().div_ceil(size_of::<u64>()))?;
        // SAFETY: the storage has room for the layout, and nothing else uses it.
        let mut target =
            unsafe { ViewMut::from_raw_parts(storage.as_mut_ptr().cast(), packed.clone()) }?;
        copy(&distinct, &mut target, exec)?;
        Ok(Self { storage, layout: packed.broadcast(view.shape())? })
    }

    pub(super) fn view(&self) -> View<'_> {
        // SAFETY: the layout repeats the elements that `new` stored.
        unsafe { View::from_raw_parts(self.storage.as_ptr().cast(), self.layout.clone()) }
    }

    pub(super) fn view_mut(&mut self) -> Result<ViewMut<'_>> {
        // SAFETY: as in `view`, and `self` is held exclusively.
        unsafe { ViewMut::from_raw_parts(self.storage.as_mut_ptr().cast(), self.layout.clone()) }
    }
}
