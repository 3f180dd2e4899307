//! The order in which a set of arrays is walked.

use super::layout::{Layout, common_shape, is_faster, sink_last};
use crate::DType;
use crate::error::{Result, ensure};

/// The most inputs that a plan may have.
pub const MAX_INPUTS: usize = 10;
/// The most outputs that a plan may have.
pub const MAX_OUTPUTS: usize = 2;
pub(super) const MAX_OPERANDS: usize = MAX_INPUTS + MAX_OUTPUTS;

/// A number of bytes for each operand. Those past the last operand are zero.
pub(super) type Offsets = [isize; MAX_OPERANDS];

/// What a plan requires of its operands' data types.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum DTypePolicy {
    /// Nothing.
    Unchecked,
    /// Inputs and outputs all have one type.
    AllSame,
    /// The inputs have one type.
    InputsSame,
    /// The inputs have one type, and the outputs are boolean.
    InputsSameBoolOutput,
}

impl DTypePolicy {
    pub(super) fn check(self, inputs: &[&Layout], outputs: &[&Layout]) -> Result<()> {
        let alike = match self {
            Self::Unchecked => [&[][..], &[]],
            Self::AllSame => [inputs, outputs],
            Self::InputsSame | Self::InputsSameBoolOutput => [inputs, &[]],
        };
        let mut dtypes = alike.into_iter().flatten().map(|layout| layout.dtype());
        let first = dtypes.next().unwrap_or(DType::Bool);
        for other in dtypes {
            ensure!(
                other == first,
                DType,
                "the operands are {first} and {other}: cast one to the other's type with `copy`"
            );
        }
        for dtype in outputs.iter().map(|layout| layout.dtype()) {
            ensure!(
                self != Self::InputsSameBoolOutput || dtype == DType::Bool,
                DType,
                "an output is {dtype}, but must be bool"
            );
        }
        Ok(())
    }
}

/// One of a plan's arrays, by its place in the list that the plan was made from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Operand {
    /// An array that is read.
    Input(usize),
    /// An array that is written.
    Output(usize),
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Axis {
    pub(super) len: usize,
    pub(super) strides: Offsets,
}

impl Axis {
    pub(super) const SINGLE: Self = Self { len: 1, strides: [0; MAX_OPERANDS] };
}

/// A walk over several arrays at once. Each step is a *workload*: one element of every operand.
///
/// A broadcast input has stride zero along the axes that it lacks, and so has an output along the
/// axes that are reduced. The plan drops axes of length 1, orders the rest by stride, and merges
/// those that every operand crosses evenly. **Its axes are numbered from the innermost**, and the
/// reduced ones come first, so the workloads of one output element are consecutive.
///
/// A plan is only integers. It serves any arrays that have the layouts it was made from.
#[derive(Debug, Clone)]
pub struct Plan {
    pub(super) axes: Vec<Axis>,
    /// How many of the axes are reduced.
    pub(super) reduced: usize,
    /// The offsets of the first workload.
    pub(super) starts: Offsets,
    pub(super) accumulates: bool,
    pub(super) is_final: bool,
    /// What `run` must be given: the outputs and then the inputs. The crate's own plans skip this.
    pub(super) layouts: Vec<Layout>,
    pub(super) outputs: usize,
}

impl Plan {
    /// Plans an elementwise operation. The inputs broadcast to the shape of the outputs, or to
    /// their common shape if there is no output.
    ///
    /// # Errors
    /// [`Error::Shape`](crate::Error::Shape) if the shapes do not fit,
    /// [`Error::DType`](crate::Error::DType) if the types break `policy`, and
    /// [`Error::Overflow`](crate::Error::Overflow) for too many operands or workloads.
    pub fn new(inputs: &[&Layout], outputs: &[&Layout], policy: DTypePolicy) -> Result<Self> {
        let common = common_shape(inputs)?;
        let shape = outputs.first().map_or(&common[..], |output| output.shape());
        Self::checked(shape, inputs, outputs, &[], policy)
    }

    /// Plans a reduction over `axes` of the inputs' common shape. An output either lacks those
    /// axes, or has them with length 1.
    ///
    /// # Errors
    /// Those of [`Self::new`], and [`Error::Argument`](crate::Error::Argument) if an axis is
    /// repeated or does not exist.
    pub fn reduction(
        inputs: &[&Layout],
        outputs: &[&Layout],
        axes: &[usize],
        policy: DTypePolicy,
    ) -> Result<Self> {
        let mut plan = Self::checked(&common_shape(inputs)?, inputs, outputs, axes, policy)?;
        // A closure must see one output element in each run, even if that has a single workload.
        if plan.reduced == 0 {
            plan.axes.insert(0, Axis::SINGLE);
            plan.reduced = 1;
        }
        Ok(plan)
    }

    fn checked(
        shape: &[usize],
        inputs: &[&Layout],
        outputs: &[&Layout],
        axes: &[usize],
        policy: DTypePolicy,
    ) -> Result<Self> {
        let counts = (inputs.len(), outputs.len());
        ensure!(
            counts.0 <= MAX_INPUTS && counts.1 <= MAX_OUTPUTS,
            Overflow,
            "a plan takes up to {MAX_INPUTS} inputs and {MAX_OUTPUTS} outputs, not {} and {}",
            counts.0,
            counts.1
        );
        policy.check(inputs, outputs)?;
        inputs.iter().try_for_each(|input| input.expect_broadcasts_to(shape))?;
        let reduced = Layout::contiguous(DType::U8, shape)?.axis_set(axes)?;
        let widened = outputs.iter().map(|output| output.with_reduced_axes(shape, reduced));
        let widened = widened.collect::<Result<Vec<_>>>()?;
        let operands: Vec<_> = widened.iter().chain(inputs.iter().copied()).collect();
        let layouts = outputs.iter().chain(inputs).map(|&layout| layout.clone()).collect();
        Ok(Self { layouts, outputs: outputs.len(), ..Self::over(shape, &operands, reduced) })
    }

    /// Plans a walk over `shape`, which every operand broadcasts to. `reduced` has a bit for each
    /// reduced axis. Where operands disagree on the order of two axes, the earlier operand decides.
    pub(super) fn over(shape: &[usize], operands: &[&Layout], reduced: u64) -> Self {
        let mut axes: Vec<Axis> = Vec::with_capacity(shape.len());
        let mut append = |bit: u64| {
            let first = axes.len();
            for (at, &len) in shape.iter().enumerate().rev() {
                if len != 1 && reduced >> at & 1 == bit {
                    let mut strides = [0; MAX_OPERANDS];
                    for (stride, operand) in strides.iter_mut().zip(operands) {
                        *stride = operand.stride_within(shape.len(), at);
                    }
                    axes.push(Axis { len, strides });
                    sink_last(&mut axes[first..], |a, b| {
                        is_faster((0..operands.len()).map(|it| [a.strides[it], b.strides[it]]))
                    });
                }
            }
            for outer in (first + 1..axes.len()).rev() {
                let Axis { len, strides } = axes[outer - 1];
                let follows = |it: usize| {
                    strides[it].checked_mul(len as isize) == Some(axes[outer].strides[it])
                };
                if (0..operands.len()).all(follows) {
                    axes[outer - 1].len *= axes.remove(outer).len;
                }
            }
            axes.len()
        };
        let reduced = if reduced == 0 { 0 } else { append(1) };
        append(0);
        let starts = [0; MAX_OPERANDS];
        let layouts = Vec::new();
        Self { axes, reduced, starts, accumulates: false, is_final: true, layouts, outputs: 0 }
    }

    /// The length of each axis, the innermost first.
    pub fn shape(&self) -> Vec<usize> {
        self.axes.iter().map(|axis| axis.len).collect()
    }

    /// An operand's stride in bytes along each axis, the innermost first.
    ///
    /// # Panics
    /// If there is no such operand.
    pub fn strides(&self, operand: Operand) -> Vec<isize> {
        let operand = self.number(operand);
        self.axes.iter().map(|axis| axis.strides[operand]).collect()
    }

    /// The number of steps in the walk.
    pub fn workloads(&self) -> usize {
        volume(&self.axes)
    }

    /// The number of elements that the walk covers in each output.
    pub fn output_elements(&self) -> usize {
        volume(&self.axes[self.reduced..])
    }

    /// The bytes from an operand's first element to its element in one workload.
    ///
    /// This divides once for each axis. To visit every workload, use [`Self::run`].
    ///
    /// # Panics
    /// If there is no such operand or workload.
    pub fn offset(&self, operand: Operand, workload: usize) -> isize {
        let operand = self.number(operand);
        let steps = self.axes.iter().zip(coordinates(&self.axes, workload));
        let offset: isize = steps.map(|(axis, at)| axis.strides[operand] * at as isize).sum();
        self.starts[operand] + offset
    }

    /// Whether an earlier piece of a split reduction has begun this one's output elements.
    pub fn accumulates(&self) -> bool {
        self.accumulates
    }

    /// Whether no later piece of a split reduction adds to this one's output elements.
    pub fn is_final(&self) -> bool {
        self.is_final
    }

    fn number(&self, operand: Operand) -> usize {
        match operand {
            Operand::Output(at) if at < self.outputs => at,
            Operand::Input(at) if at < self.layouts.len() - self.outputs => self.outputs + at,
            _ => panic!("the plan has no {operand:?}"),
        }
    }
}

pub(super) fn volume(axes: &[Axis]) -> usize {
    axes.iter().map(|axis| axis.len).product()
}

/// The position along each axis of the step with this number.
pub(super) fn coordinates(axes: &[Axis], mut number: usize) -> impl Iterator<Item = usize> {
    assert!(number < volume(axes), "{number} is not in 0..{}", volume(axes));
    axes.iter().map(move |axis| {
        let at = number % axis.len;
        number /= axis.len;
        at
    })
}
