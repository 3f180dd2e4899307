//! How values combine.
//!
//! Only the innermost loops know a reduction at compile time, as a [`Reducer`]. All else takes it
//! as a [`Rule`], and is compiled once for each accumulator type.

use std::hint::select_unpredictable;
use std::str::FromStr;

use crate::error::{Error, Result};
use crate::memory::Aligned;
use crate::simd::vectorized;
use crate::{Accumulator, memory};

/// A way to combine the rows of a group.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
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

/// The argument of an extreme that has taken no value yet.
pub(super) const NO_ARGUMENT: u32 = u32::MAX;

/// A reduction, known at compile time.
pub(super) trait Reducer {
    /// Whether each result keeps the label of the value that it took.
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
            *held = pick(takes, value, *held);
            *argument = select_unpredictable(takes, label, *argument);
        } else {
            *held = Self::combine(*held, value);
        }
    }
}

/// A choice between floats compiles to a branch, and one between their bits does not.
#[inline(always)]
pub(super) fn pick<A: Accumulator>(condition: bool, yes: A, no: A) -> A {
    use bytemuck::cast;
    match size_of::<A>() {
        4 => cast(select_unpredictable::<u32>(condition, cast(yes), cast(no))),
        _ => cast(select_unpredictable::<u64>(condition, cast(yes), cast(no))),
    }
}

pub(super) struct Add;
pub(super) struct Multiply;
pub(super) struct Extreme<const MAX: bool, const SELECTS: bool>;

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

impl<const MAX: bool, const SELECTS: bool> Reducer for Extreme<MAX, SELECTS> {
    const SELECTS: bool = SELECTS;

    #[inline(always)]
    fn identity<A: Accumulator>() -> A {
        if MAX { A::BOTTOM } else { A::TOP }
    }
    #[inline(always)]
    fn combine<A: Accumulator>(held: A, value: A) -> A {
        // This form is one instruction, and keeps a NaN that is held.
        let best = if if MAX { value > held } else { value < held } { value } else { held };
        pick(value.is_unordered(), value, best)
    }
    #[inline(always)]
    fn prefers<A: Accumulator>(held: A, value: A) -> bool {
        let stays = if MAX { value <= held } else { value >= held };
        !stays & !held.is_unordered()
    }
}

/// A [`Reducer`], as a value.
#[derive(Debug, Clone, Copy)]
pub(super) struct Rule {
    pub(super) reduction: Reduction,
    pub(super) selects: bool,
}

/// Evaluates an expression with `$reducer` as the type of a [`Rule`]. If the constant
/// `$may_not_select` is false, the reducers of an extreme without labels are not compiled.
macro_rules! with_reducer {
    ($rule:expr, $may_not_select:expr, $reducer:ident => $work:expr) => {{
        use $crate::segment::reducer::{Add, Extreme, Multiply, Reduction, Rule};
        macro_rules! run {
            ($type:ty) => {{
                type $reducer = $type;
                $work
            }};
        }
        let Rule { reduction, selects } = $rule;
        match reduction {
            Reduction::Sum | Reduction::Mean => run!(Add),
            Reduction::Product => run!(Multiply),
            Reduction::Min if const { $may_not_select } && !selects => run!(Extreme<false, false>),
            Reduction::Max if const { $may_not_select } && !selects => run!(Extreme<true, false>),
            Reduction::Min => run!(Extreme<false, true>),
            Reduction::Max => run!(Extreme<true, true>),
        }
    }};
}
pub(super) use with_reducer;

/// Results in the making.
pub(super) struct Partial<A> {
    rule: Rule,
    pub(super) values: Aligned<A>,
    /// Empty unless the rule selects.
    pub(super) arguments: Vec<u32>,
}

impl<A: Accumulator> Partial<A> {
    /// Rows of results that have taken in nothing.
    pub(super) fn new(rule: Rule, rows: usize, width: usize) -> Result<Self> {
        let values = Aligned::zeros(rows, width)?;
        let arguments = memory::zeros(if rule.selects { values.len() } else { 0 })?;
        let mut partial = Self { rule, values, arguments };
        if !matches!(rule.reduction, Reduction::Sum | Reduction::Mean) {
            partial.clear();
        }
        Ok(partial)
    }

    pub(super) fn clear(&mut self) {
        self.values.fill(with_reducer!(self.rule, false, R => R::identity()));
        self.arguments.fill(NO_ARGUMENT);
    }

    /// Takes in as many of `later`'s results as it has itself, starting from `first`.
    pub(super) fn absorb(&mut self, later: &Self, first: usize) {
        let values = &later.values[first..];
        let labels = later.arguments.get(first..).unwrap_or_default();
        with_reducer!(self.rule, true, R => absorb::<A, R>(&mut self.values, &mut self.arguments, values, labels));
    }
}

/// Takes values and their arguments into the results that are held.
#[inline(never)]
pub(super) fn absorb<A: Accumulator, R: Reducer>(
    held: &mut [A],
    arguments: &mut [u32],
    values: &[A],
    labels: &[u32],
) {
    vectorized(
        #[inline(always)]
        move || {
            let values = held.iter_mut().zip(values);
            if R::SELECTS {
                for ((held, &value), (argument, &label)) in
                    values.zip(arguments.iter_mut().zip(labels))
                {
                    R::update(held, argument, value, label);
                }
            } else {
                for (held, &value) in values {
                    *held = R::combine(*held, value);
                }
            }
        },
    );
}
