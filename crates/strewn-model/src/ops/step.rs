//! A node that has been checked, and what the runtime hands it.

use std::any::Any;
use std::fmt::Debug;
use std::panic::RefUnwindSafe;
use std::sync::Arc;

use strewn::coords::Region;
use strewn::exec::Executor;

use super::parameters::Packed;
use super::value::{Features, FeaturesMut, ValueType};
use crate::plans::Plan;
use crate::sites::Sites;
use crate::tiling::{Core, Margin};

/// One operation.
pub(crate) trait Operator: Any + Debug + Send + Sync + RefUnwindSafe {
    /// Overwrites the context's output, or makes its sites.
    fn run(&self, context: &mut Context<'_>) -> strewn::Result<()>;
}

/// The number of a step, and of the value that it makes.
pub(crate) type Id = usize;

/// A node that has been checked.
#[derive(Debug, Clone)]
pub(crate) struct Step {
    pub(crate) op: Arc<dyn Operator>,
    /// What it reads. A GEMM's second input is the residual that was fused into it.
    pub(crate) inputs: Vec<Id>,
    /// The sites that its rows lie on: for a set of sites, itself.
    pub(crate) sites: Id,
    /// The tensor stride of those: empty for points, and zeros for batches.
    pub(crate) stride: Vec<i32>,
    pub(crate) value: ValueType,
    pub(crate) needs: Needs,
    pub(crate) role: Role,
    pub(crate) reach: Reach,
    /// Whether a ReLU was fused into it.
    pub(crate) relu: bool,
    pub(crate) layer: Arc<str>,
}

/// The plan that a step is handed, or for a set of sites the memory that it takes.
#[derive(Debug, Clone)]
pub(crate) enum Needs {
    Nothing,
    /// The run's input, in place of a buffer.
    Input,
    /// About this many rows for each occupied cell of its grid.
    Rows(f64),
    /// The share of those cells that is in a tile's core.
    CoreRows,
    /// Each row paired with itself, or with those under a kernel, for a GEMM.
    Identity,
    Pairs(Arc<Region>),
    /// The rows under a kernel, for a reduction.
    Edges(Arc<Region>),
    /// The input's rows in each of its own cells, or the input's cell of each of its own rows.
    Children,
    Parents,
    /// The corners of the cells of its own points, or of the input's.
    CornersOfOwn,
    CornersOfInput,
}

/// What fusion, quantization and sorting need to know of an operation.
#[derive(Debug, Clone)]
pub(crate) enum Role {
    Plain,
    /// A convolution or linear layer with the matrices of this number. An `Affine`, an `Add` and a
    /// `Relu` can be fused into it.
    Gemm(usize),
    /// The same in int8. Its second input is a residual.
    Int8Gemm,
    Affine {
        scale: Arc<[f32]>,
        shift: Arc<[f32]>,
    },
    Add,
    Relu,
    /// Copies rows of its input, or writes zeros.
    Gather,
    Concat,
    /// The maximum of some rows of its input, or zeros.
    Max,
    /// Makes voxels that it can number in order of coordinate, if the context allows.
    Sortable,
    /// Makes voxels in order of coordinate, whatever the order of its input.
    Ascending,
    /// Gives values that depend on the order of voxels, so that none may be sorted.
    ReadsOrder,
}

/// Which rows of its inputs one of a step's rows reads: its receptive field.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Reach {
    SameRows,
    /// The row with its coordinates.
    SameSite,
    /// The rows whose coordinates, less the site's own, are in these half-open ranges.
    Kernel(Margin),
    /// The rows in its cell.
    OwnCell,
    /// The rows in the cells of which it is a corner.
    AdjacentCells,
    /// The row whose cell holds it.
    Parent,
    /// The rows at the corners of the cell that holds it.
    Corners,
    /// Any row, which forbids tiles.
    Whole,
}

impl Reach {
    /// Only a graph with three axes is cut into tiles.
    pub(super) fn of_kernel(region: &Region) -> Self {
        Self::Kernel(Margin([0, 1, 2].map(|axis| {
            let offsets = region.offsets().filter_map(|offset| offset.get(axis).copied());
            let offsets = offsets.map(i64::from);
            [offsets.clone().min().unwrap_or(0), offsets.max().unwrap_or(0) + 1]
        })))
    }
}

impl Step {
    pub(crate) fn is_sites(&self) -> bool {
        self.value == ValueType::Coordinates
    }

    /// The channels of a step that makes features.
    pub(crate) fn channels(&self) -> usize {
        let ValueType::Features { channels, .. } = self.value else {
            unreachable!("checked when the model was opened")
        };
        channels
    }

    /// A step of the same shape that reads this one, whose number is `id`.
    pub(super) fn follower(
        &self,
        id: Id,
        op: impl Operator + 'static,
        needs: Needs,
        reach: Reach,
    ) -> Self {
        Self {
            op: Arc::new(op),
            inputs: vec![id],
            needs,
            reach,
            role: Role::Plain,
            relu: false,
            ..self.clone()
        }
    }
}

pub(crate) struct Context<'a> {
    pub(crate) step: &'a Step,
    /// The inputs that are features, and the sites of all inputs.
    pub(crate) inputs: &'a [Features<'a>],
    pub(crate) sources: &'a [&'a Sites],
    pub(crate) plan: Option<&'a Plan>,
    pub(crate) weights: &'a [Packed],
    /// What cropped sites are measured from.
    pub(crate) core: Core,
    pub(crate) may_sort: bool,
    /// Whether each sum must take its terms in an order that no far row can change.
    pub(crate) fixed_order: bool,
    pub(crate) is_unbounded: bool,
    /// Whether any int8 value of the run may be NaN. Until one is, no GEMM looks for them.
    pub(crate) int8_has_nan: bool,
    pub(crate) exec: &'a dyn Executor,
    /// The features to write, whose values are arbitrary, and how many rows they have.
    pub(crate) out: Option<FeaturesMut<'a>>,
    pub(crate) rows: usize,
    /// The sites that were made, and if they were sorted, where each row of the format's order went.
    pub(crate) made: Option<(Sites, Option<Link>)>,
    pub(crate) numbers: Option<Vec<u32>>,
}

/// How new sites relate to their input's rows, which saves a later step a search.
pub(crate) enum Link {
    /// The new row of each row of the input.
    Coarser(Vec<u32>),
    /// The input's row of each new row.
    Fewer(Vec<u32>),
}
