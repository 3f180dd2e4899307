//! Turns index arrays and masks into byte offsets, checking each index.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::elementwise::copy;
use super::layout::Layout;
use super::plan::Plan;
use super::stage::Port;
use super::view::{View, ViewMut};
use crate::error::{Error, Result};
use crate::exec::{self, Executor, SharedMut};
use crate::simd::vectorized;
use crate::{DType, memory};

/// Adds to each of `offsets`, which have this `shape`, the offset that its index stands for along
/// `axis` of `array`. A negative index counts from the end.
pub(super) fn add_indexed(
    offsets: &mut [i64],
    shape: &[usize],
    indices: &View<'_>,
    array: &Layout,
    axis: usize,
    exec: &dyn Executor,
) -> Result<()> {
    let len = array.shape()[axis] as i64;
    let stride = array.strides()[axis] as i64;
    // An unsigned index that reads as negative is too large, and must not count from the end.
    let from_end = if indices.dtype().is_signed() { len } else { 0 };
    let wrap = move |index: i64| index + (from_end & index >> 63);
    let is_bad = move |index: i64| wrap(index) as u64 >= len as u64;
    let target = ViewMut::new(offsets, shape)?;
    let ports = [target.operand(), indices].map(|view| Port::new(view, DType::I64));
    let has_failed = AtomicBool::new(false);
    Plan::over(shape, &[&target, indices], 0).in_parallel(exec, &|piece| {
        // SAFETY: the plan is over these views, its pieces share no offset, and the ports give
        // `i64`.
        unsafe {
            piece.stage_tiles(&ports, 1, true, &mut |operands, tile| {
                let offsets = std::slice::from_raw_parts_mut(operands[0].cast::<i64>(), tile.len());
                let indices = std::slice::from_raw_parts(operands[1].cast::<i64>(), tile.len());
                let any_is_bad = vectorized(
                    #[inline(always)]
                    move || {
                        let mut any_is_bad = false;
                        for (offset, &index) in offsets.iter_mut().zip(indices) {
                            any_is_bad |= is_bad(index);
                            *offset = offset.wrapping_add(wrap(index).wrapping_mul(stride));
                        }
                        any_is_bad
                    },
                );
                if any_is_bad {
                    has_failed.store(true, Relaxed);
                }
            });
        }
    });
    if !has_failed.into_inner() {
        return Ok(());
    }
    let mut values = memory::zeros::<i64>(indices.len())?;
    copy(indices, &mut ViewMut::new(&mut values, indices.shape())?, exec)?;
    let position = values.iter().position(|&index| is_bad(index)).unwrap_or(0);
    let index = match values[position] {
        index if indices.dtype().is_signed() => index.to_string(),
        index => (index as u64).to_string(),
    };
    Err(Error::Selection(format!(
        "index {index} (at position {position}) is out of range for axis {axis} of shape {:?}",
        array.shape()
    )))
}

/// The offset in `array` of each true element of `mask`, in row-major order. They have one shape.
pub(super) fn masked(mask: &View<'_>, array: &Layout, exec: &dyn Executor) -> Result<Vec<i64>> {
    let mut packed;
    let flags = if mask.is_empty() {
        return Ok(Vec::new());
    } else if mask.is_contiguous() {
        // SAFETY: a contiguous view of booleans is this many consecutive bytes.
        unsafe { std::slice::from_raw_parts(mask.start(), mask.len()) }
    } else {
        packed = memory::zeros::<u8>(mask.len())?;
        copy(mask, &mut ViewMut::new(&mut packed, mask.shape())?, exec)?;
        &packed[..]
    };
    let plan = Plan::over(mask.shape(), &[&Layout::contiguous(DType::U8, mask.shape())?, array], 0);
    // Cutting the outermost axis first leaves each piece a stretch of the flags.
    let grain = plan.grain();
    let cut =
        |piece: &Plan| piece.axes.iter().rposition(|it| it.len > 1 && piece.workloads() > grain);
    let pieces: Vec<_> = plan.split_while(cut).collect();
    let counts = exec::map(exec, pieces.len(), |piece| {
        count_true(&flags[pieces[piece].starts[0] as usize..][..pieces[piece].workloads()])
    });
    let firsts: Vec<_> =
        counts.iter().scan(0, |sum, count| Some(std::mem::replace(sum, *sum + count))).collect();
    let mut offsets = memory::zeros::<i64>(counts.iter().sum())?;
    let shared = SharedMut::new(&mut offsets);
    exec::for_each(exec, pieces.len(), &|number| {
        // SAFETY: each piece has its own stretch of the offsets.
        let mut free = unsafe { shared.part(firsts[number], counts[number]) };
        let piece = &pieces[number];
        let (len, stride) = piece.axes.first().map_or((1, 0), |row| (row.len, row.strides[1]));
        piece.for_each_block(1, &mut |at| {
            let kept = compact(&flags[at[0] as usize..][..len], at[1] as i64, stride as i64, free);
            free = &mut std::mem::take(&mut free)[kept..];
        });
    });
    Ok(offsets)
}

fn count_true(flags: &[u8]) -> usize {
    let count = |flags: &[u8]| flags.iter().map(|&flag| u8::from(flag != 0)).sum::<u8>();
    flags.chunks(192).map(|flags| usize::from(count(flags))).sum()
}

/// Writes `first + i * stride` to `out` for each true `flags[i]`, and returns how many there are.
fn compact(flags: &[u8], first: i64, stride: i64, out: &mut [i64]) -> usize {
    const GROUP: usize = 16;
    let mut kept = 0;
    let mut keep = |flags: &[u8], start: usize| {
        // Every offset is written, and a false one is then overwritten: no branch to mispredict.
        for (at, &flag) in (start..).zip(flags) {
            let Some(slot) = out.get_mut(kept) else { return };
            *slot = first + at as i64 * stride;
            kept += usize::from(flag != 0);
        }
    };
    let (groups, rest) = flags.as_chunks::<GROUP>();
    for (number, group) in groups.iter().enumerate().filter(|(_, group)| **group != [0; GROUP]) {
        keep(group, number * GROUP);
    }
    keep(rest, groups.len() * GROUP);
    kept
}
