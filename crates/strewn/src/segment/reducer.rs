//! How values combine, and how a group's result reaches the output.

use std::str::FromStr;

use crate::error::{Error, Result, ensure};
use crate::exec::SharedMut;
use crate::{Accumulator, Element, RowsMut};

/// A way to combine the rows of a group.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reduction {
    /// The sum; zero for an empty group.
    Sum,
    /// The sum over the number of rows; zero for an empty group.
    Mean,
    /// The product; one for an empty group.
    Product,
    /// The least value, or NaN if there is one. The first wins a tie.
    Min,
    /// The greatest value, or NaN if there is one. The first wins a tie.
    Max,
}

impl FromStr for Reduction {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "sum" | "add" => Ok(Self::Sum),
            "mean" => Ok(Self::Mean),
            "mul" | "prod" => Ok(Self::Product),
            "min" => Ok(Self::Min),
            "max" => Ok(Self::Max),
            _ => Err(Error::Argument(format!(
                "the reduction is '{name}', but must be sum, add, mean, mul, min or max"
            ))),
        }
    }
}

/// Where a reduction writes, one row for each group, and the conventions that it follows.
#[derive(Debug)]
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

/// The argument of an extreme that has taken no value yet.
pub(super) const NO_ARGUMENT: u32 = u32::MAX;

/// A reduction, known at compile time.
pub(super) trait Reducer {
    /// Whether the result is one of the values, which then has an argument.
    const SELECTS: bool = false;

    fn identity<A: Accumulator>() -> A;
    fn combine<A: Accumulator>(held: A, value: A) -> A;

    /// Whether `value` replaces `held`.
    #[inline(always)]
    fn prefers<A: Accumulator>(_held: A, _value: A) -> bool {
        false
    }

    /// Takes in a value whose label is `label`.
    #[inline(always)]
    fn update<A: Accumulator>(held: &mut A, argument: &mut u32, value: A, label: u32) {
        if Self::SELECTS {
            // An integer's identity is a value like any other, and must be selectable.
            let takes = Self::prefers(*held, value) | (!A::IS_FLOAT & (*argument == NO_ARGUMENT));
            *held = if takes { value } else { *held };
            *argument = if takes { label } else { *argument };
        } else {
            *held = Self::combine(*held, value);
        }
    }
}

pub(super) struct Add;
pub(super) struct Multiply;
pub(super) struct Extreme<const MAX: bool>;

impl Reducer for Add {
    #[inline(always)]
    fn identity<A: Accumulator>() -> A {
        A::ZERO
    }
    #[inline(always)]
    fn combine<A: Accumulator>(held: A, value: A) -> A {
        held.plus(value)
    }
}

impl Reducer for Multiply {
    #[inline(always)]
    fn identity<A: Accumulator>() -> A {
        A::ONE
    }
    #[inline(always)]
    fn combine<A: Accumulator>(held: A, value: A) -> A {
        held.times(value)
    }
}

impl<const MAX: bool> Reducer for Extreme<MAX> {
    const SELECTS: bool = true;

    #[inline(always)]
    fn identity<A: Accumulator>() -> A {
        if MAX { A::BOTTOM } else { A::TOP }
    }
    #[inline(always)]
    fn combine<A: Accumulator>(held: A, value: A) -> A {
        if Self::prefers(held, value) { value } else { held }
    }
    #[inline(always)]
    fn prefers<A: Accumulator>(held: A, value: A) -> bool {
        let stays = if MAX { value <= held } else { value >= held };
        !stays & !held.is_unordered()
    }
}

/// Evaluates an expression with `$reducer` as the type of a [`Reduction`].
macro_rules! with_reducer {
    ($reduction:expr, $reducer:ident => $work:expr) => {{
        use $crate::segment::{Reduction, reducer};
        match $reduction {
            Reduction::Sum | Reduction::Mean => {
                type $reducer = reducer::Add;
                $work
            }
            Reduction::Product => {
                type $reducer = reducer::Multiply;
                $work
            }
            Reduction::Min => {
                type $reducer = reducer::Extreme<false>;
                $work
            }
            Reduction::Max => {
                type $reducer = reducer::Extreme<true>;
                $work
            }
        }
    }};
}
pub(super) use with_reducer;

/// Rows of results in the making.
pub(super) struct Partial<A> {
    pub(super) values: Vec<A>,
    /// Empty unless the reducer selects.
    pub(super) arguments: Vec<u32>,
}

impl<A: Accumulator> Partial<A> {
    pub(super) fn new<R: Reducer>(rows: usize, width: usize) -> Result<Self> {
        let mut partial = Self {
            values: crate::memory::zero_rows(rows, width)?,
            arguments: crate::memory::zero_rows(rows, if R::SELECTS { width } else { 0 })?,
        };
        if R::identity::<A>() != A::ZERO || R::SELECTS {
            partial.clear::<R>();
        }
        Ok(partial)
    }

    pub(super) fn clear<R: Reducer>(&mut self) {
        self.values.fill(R::identity());
        self.arguments.fill(NO_ARGUMENT);
    }

    /// Takes in as many of `later`'s results as it has itself, starting from `first`.
    #[inline(always)]
    pub(super) fn absorb<R: Reducer>(&mut self, later: &Self, first: usize) {
        let values = self.values.iter_mut().zip(&later.values[first..]);
        if R::SELECTS {
            let arguments = self.arguments.iter_mut().zip(&later.arguments[first..]);
            for ((held, &value), (argument, &label)) in values.zip(arguments) {
                R::update(held, argument, value, label);
            }
        } else {
            values.for_each(|(held, &value)| *held = R::combine(*held, value));
        }
    }
}

/// An [`Output`] that tasks share.
pub(super) struct Writer<'a, T> {
    values: SharedMut<'a, T>,
    arguments: Option<SharedMut<'a, i64>>,
    pub(super) width: usize,
    averages: bool,
    accumulate: bool,
    floor: bool,
    empty: T,
    unbounded: T,
    sentinel: i64,
}

impl<'a, T: Element> Writer<'a, T> {
    pub(super) fn new(
        output: Output<'a, T>,
        reduction: Reduction,
        [groups, width, labels]: [usize; 3],
    ) -> Result<Self> {
        let Output { values, arguments, accumulate, floor, empty, unbounded } = output;
        values.as_rows().expect_shape("the output", groups, width)?;
        if let Some(arguments) = &arguments {
            crate::Rows::new(arguments, groups, width)?;
            ensure!(
                matches!(reduction, Reduction::Min | Reduction::Max),
                Argument,
                "only a minimum or maximum has arguments, but the reduction is {reduction:?}"
            );
        }
        Ok(Self {
            values: SharedMut::new(values.into_data()),
            arguments: arguments.map(SharedMut::new),
            width,
            averages: reduction == Reduction::Mean,
            accumulate,
            floor,
            empty,
            unbounded,
            sentinel: labels as i64,
        })
    }

    /// Whether a result depends on how many rows its group has.
    pub(super) fn needs_counts<R: Reducer>(&self) -> bool {
        self.averages || (R::SELECTS && self.empty != self.unbounded)
    }

    /// Whether an empty group leaves its part of the output as it is.
    #[inline(always)]
    pub(super) fn skips_empty(&self) -> bool {
        self.accumulate && self.arguments.is_none()
    }

    /// Finishes `width` results of `count` rows each, from `first` of `partial` to `to` of the output.
    ///
    /// # Safety
    /// No other task may write these values.
    #[inline(always)]
    pub(super) unsafe fn write<R: Reducer>(
        &self,
        to: usize,
        count: usize,
        partial: &Partial<T::Wide>,
        first: usize,
        width: usize,
    ) {
        let results = &partial.values[first..][..width];
        // SAFETY: the caller's promise.
        let out = unsafe { self.values.part(to, width) };
        if !R::SELECTS {
            let pairs = out.iter_mut().zip(results);
            let mean = |total: T::Wide| T::narrow(total.over(count.max(1), self.floor));
            match (self.accumulate, self.averages) {
                (false, false) => pairs.for_each(|(out, &new)| *out = T::narrow(new)),
                (false, true) => pairs.for_each(|(out, &new)| *out = mean(new)),
                (true, false) => {
                    pairs.for_each(|(o, &new)| *o = T::narrow(R::combine(o.widen(), new)))
                }
                (true, true) => pairs.for_each(|(out, &new)| *out = mean(out.widen().plus(new))),
            }
            return;
        }
        let labels = &partial.arguments[first..][..width];
        let wins = |old: T, new, label| {
            (label != NO_ARGUMENT) & (!self.accumulate | R::prefers(old.widen(), new))
        };
        if let Some(arguments) = &self.arguments {
            // SAFETY: the caller's promise.
            let arguments = unsafe { arguments.part(to, width) };
            for at in 0..width {
                let taken = wins(out[at], results[at], labels[at]);
                arguments[at] = if taken { labels[at].into() } else { self.sentinel };
            }
        }
        let missing = if count == 0 { self.empty } else { self.unbounded };
        for at in 0..width {
            let otherwise = if self.accumulate { out[at] } else { missing };
            let taken = wins(out[at], results[at], labels[at]);
            out[at] = if taken { T::narrow(results[at]) } else { otherwise };
        }
    }
}
