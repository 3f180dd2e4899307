//! How the groups' results reach the output.

use std::ops::Range;

use super::reducer::{Extreme, NO_ARGUMENT, Partial, Reducer, Reduction, Rule};
use crate::error::{Result, ensure};
use crate::exec::SharedMut;
use crate::simd::vectorized;
use crate::{Accumulator, Element, RowsMut};

/// Where a reduction writes, one row for each group, and the conventions that it follows.
///
/// Start from [`Output::new`], and set the fields that differ.
#[derive(Debug)]
#[non_exhaustive]
pub struct Output<'a, T> {
    /// The results.
    pub values: RowsMut<'a, T>,
    /// Receives the label of each minimum or maximum, or the number of labels where none was taken.
    pub arguments: Option<&'a mut [i64]>,
    /// Whether the values already there take part. They win ties, and do not count toward a mean.
    pub accumulate: bool,
    /// Whether an integer mean rounds down, and not toward zero.
    pub floor: bool,
    /// The minimum or maximum of an empty group.
    pub empty: T,
    /// The maximum of a group of only negative infinities, or the minimum of only positive ones.
    pub unbounded: T,
}

impl<'a, T: Element> Output<'a, T> {
    /// Overwrites `values`, with zero for an extreme that does not exist.
    pub fn new(values: RowsMut<'a, T>) -> Self {
        let zero = T::zeroed();
        Self {
            values,
            arguments: None,
            accumulate: false,
            floor: true,
            empty: zero,
            unbounded: zero,
        }
    }
}

/// What the code that schedules a reduction needs to know about its output.
#[derive(Debug, Clone, Copy)]
pub(super) struct Needs {
    pub(super) rule: Rule,
    pub(super) width: usize,
    /// Whether a result depends on how many rows its group has.
    pub(super) counts: bool,
    /// Whether an empty group changes the output.
    pub(super) empty_groups: bool,
}

/// An output that tasks share, whatever its element type.
pub(super) trait Sink<A>: Sync {
    fn needs(&self) -> Needs;

    /// Finishes `groups` from the first rows of `partial`, which it may change. If counts are
    /// needed, there is one for each group.
    ///
    /// # Safety
    /// No other task may write these groups.
    unsafe fn write(&self, groups: Range<usize>, counts: &[u32], partial: &mut Partial<A>);
}

/// An [`Output`] that has been checked.
pub(super) struct Writer<'a, T> {
    values: SharedMut<'a, T>,
    arguments: Option<SharedMut<'a, i64>>,
    pub(super) needs: Needs,
    accumulate: bool,
    floor: bool,
    empty: T,
    unbounded: T,
    sentinel: i64,
}

impl<'a, T: Element> Writer<'a, T> {
    /// With `selects`, an extreme keeps its arguments even if the output has no use for them.
    pub(super) fn new(
        output: Output<'a, T>,
        reduction: Reduction,
        selects: bool,
        groups: usize,
        width: usize,
        labels: usize,
    ) -> Result<Self> {
        let Output { values, arguments, accumulate, floor, empty, unbounded } = output;
        let is_extreme = matches!(reduction, Reduction::Min | Reduction::Max);
        values.as_rows().expect_shape("the output", groups, width)?;
        if let Some(arguments) = &arguments {
            crate::Rows::new(arguments, groups, width)?;
            ensure!(
                is_extreme,
                Argument,
                "only a minimum or maximum has arguments, but the reduction is {reduction:?}"
            );
        }
        let needs = Needs {
            rule: Rule { reduction, selects: is_extreme && (selects || arguments.is_some()) },
            width,
            counts: reduction == Reduction::Mean
                || (is_extreme && !accumulate && empty != unbounded),
            empty_groups: !accumulate || arguments.is_some(),
        };
        let values = SharedMut::new(values.into_data());
        let arguments = arguments.map(SharedMut::new);
        let sentinel = labels as i64;
        Ok(Self { values, arguments, needs, accumulate, floor, empty, unbounded, sentinel })
    }

    fn write_totals(&self, out: &mut [T], counts: &[u32], totals: &mut [T::Wide]) {
        let is_product = self.needs.rule.reduction == Reduction::Product;
        if self.accumulate {
            each_pair(
                totals,
                out,
                #[inline(always)]
                move |new, old| {
                    if is_product { old.widen().times(new) } else { old.widen().plus(new) }
                },
            );
        }
        if self.needs.counts {
            divide_rows(totals, self.needs.width, counts, self.floor);
        }
        each_pair(
            out,
            totals,
            #[inline(always)]
            |_, total| T::narrow(total),
        );
    }

    /// Leaves labels only where a result is taken.
    fn write_extremes<R: Reducer>(&self, out: &mut [T], results: &[T::Wide], labels: &mut [u32]) {
        let accumulate = self.accumulate;
        let unbounded = self.unbounded;
        if labels.is_empty() {
            // These are floats, so the identity is a result only where nothing was taken.
            return each_pair(
                out,
                results,
                #[inline(always)]
                move |old, new| {
                    let held = if accumulate { old.widen() } else { R::identity() };
                    let otherwise = if accumulate { old } else { unbounded };
                    if R::prefers(held, new) { T::narrow(new) } else { otherwise }
                },
            );
        }
        vectorized(
            #[inline(always)]
            move || {
                for ((out, &new), label) in out.iter_mut().zip(results).zip(labels) {
                    let wins =
                        (*label != NO_ARGUMENT) & (!accumulate | R::prefers(out.widen(), new));
                    let otherwise = if accumulate { *out } else { unbounded };
                    *out = if wins { T::narrow(new) } else { otherwise };
                    *label = if wins { *label } else { NO_ARGUMENT };
                }
            },
        );
    }
}

impl<T: Element> Sink<T::Wide> for Writer<'_, T> {
    fn needs(&self) -> Needs {
        self.needs
    }

    unsafe fn write(&self, groups: Range<usize>, counts: &[u32], partial: &mut Partial<T::Wide>) {
        let width = self.needs.width;
        let first = groups.start * width;
        let len = groups.len() * width;
        // SAFETY: the caller's promise.
        let out = unsafe { self.values.part(first, len) };
        let results = &mut partial.values[..len];
        let labels = &mut partial.arguments[..];
        match self.needs.rule.reduction {
            Reduction::Min => self.write_extremes::<Extreme<false, true>>(out, results, labels),
            Reduction::Max => self.write_extremes::<Extreme<true, true>>(out, results, labels),
            _ => return self.write_totals(out, counts, results),
        }
        if self.needs.counts {
            let empty = out.chunks_exact_mut(width).zip(counts).filter(|(_, count)| **count == 0);
            empty.for_each(|(row, _)| row.fill(self.empty));
        }
        if let Some(arguments) = &self.arguments {
            // SAFETY: the caller's promise.
            write_arguments(unsafe { arguments.part(first, len) }, labels, self.sentinel);
        }
    }
}

/// Replaces each of `values` by a function of it and its partner.
#[inline(always)]
fn each_pair<A: Copy, B: Copy>(values: &mut [A], partners: &[B], function: impl Fn(A, B) -> A) {
    vectorized(
        #[inline(always)]
        move || {
            for (value, &partner) in values.iter_mut().zip(partners) {
                *value = function(*value, partner);
            }
        },
    );
}

fn write_arguments(arguments: &mut [i64], labels: &[u32], sentinel: i64) {
    each_pair(
        arguments,
        labels,
        #[inline(always)]
        move |_, label| {
            if label == NO_ARGUMENT { sentinel } else { label.into() }
        },
    );
}

#[inline(never)]
fn divide_rows<A: Accumulator>(totals: &mut [A], width: usize, counts: &[u32], floor: bool) {
    // A count fits an `i32`, which a vector converts in one step.
    let divide = move |total: A, count: u32| total.over(count.max(1) as i32 as usize, floor);
    if width == 1 {
        return each_pair(totals, counts, divide);
    }
    vectorized(
        #[inline(always)]
        move || {
            for (row, &count) in
                totals.chunks_exact_mut(width).zip(counts).filter(|(_, count)| **count > 1)
            {
                for total in row {
                    *total = divide(*total, count);
                }
            }
        },
    );
}
