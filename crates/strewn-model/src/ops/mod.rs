//! The operations of a graph, each in a file of its own. Code outside this module uses them only
//! through [`Operator`].
//!
//! `node` and `parameters` are what an operation is checked with, and `context` what it runs with.

mod affine;
mod batches;
mod best_column;
mod binary;
mod carry;
mod channelwise;
mod columns;
mod concat;
mod constant;
mod context;
mod convolution;
mod corners;
mod crop;
mod expand;
mod gather;
mod input;
mod int8_gemm;
mod int8_guards;
mod interpolate;
mod layer_norm;
mod linear;
mod node;
mod parameters;
mod points;
mod pool;
mod prune;
mod quantize;
mod reduce;
mod reduce_columns;
mod rescale;
mod select;
mod softmax;
mod splat;
mod unary;
mod union;
mod value;
mod voxels;

use std::any::Any;
use std::fmt::Debug;
use std::panic::RefUnwindSafe;
use std::sync::Arc;

pub(crate) use context::{Context, Link};
use context::{TASK_VALUES, each_row, sum};
pub(crate) use node::Node;
use node::{Kind, broadcast, divides};
pub(crate) use parameters::{Matrices, Packed, Parameters};
use serde::Deserialize;
use strewn::coords::{CoordinateMap, Region};
use strewn::segment::{self, Segments};
use strewn::simd::vectorized;
use strewn::strided::{self, View, ViewMut, exp};
use strewn::{Rows, RowsMut, exec, memory};
pub(crate) use value::{Dtype, Features, FeaturesMut, ValueType};

use crate::error::{Error, Result, ensure};
use crate::format::Reduction;
use crate::plans::{Cells, Corners, destination};
use crate::tiling::Margin;

/// Each saved operation, under its name in a file.
const TABLE: &[(&str, node::Lower)] = &[
    ("points", node::lower::<points::Points>),
    ("voxels", node::lower::<voxels::Voxels>),
    ("batches", node::lower::<batches::Batches>),
    ("expand", node::lower::<expand::Expand>),
    ("union", node::lower::<union::Union>),
    ("corners", node::lower::<corners::Corners>),
    ("prune", node::lower::<prune::Prune>),
    ("rescale", node::lower::<rescale::Rescale>),
    ("input", node::lower::<input::Input>),
    ("constant", node::lower::<constant::Constant>),
    ("convolution", node::lower::<convolution::Convolution>),
    ("channelwise", node::lower::<channelwise::Channelwise>),
    ("pool", node::lower::<pool::Pool>),
    ("reduce", node::lower::<reduce::Reduce>),
    ("gather", node::lower::<gather::Gather>),
    ("carry", node::lower::<carry::Carry>),
    ("interpolate", node::lower::<interpolate::Interpolate>),
    ("splat", node::lower::<splat::Splat>),
    ("linear", node::lower::<linear::Linear>),
    ("affine", node::lower::<affine::Affine>),
    ("unary", node::lower::<unary::Unary>),
    ("binary", node::lower::<binary::Binary>),
    ("select", node::lower::<select::Select>),
    ("concat", node::lower::<concat::Concat>),
    ("columns", node::lower::<columns::Columns>),
    ("reduce_columns", node::lower::<reduce_columns::ReduceColumns>),
    ("softmax", node::lower::<softmax::Softmax>),
    ("layer_norm", node::lower::<layer_norm::LayerNorm>),
    ("quantize", node::lower::<quantize::Quantize>),
    ("byte_product", node::lower::<int8_gemm::Int8Gemm>),
];

/// One operation. Nothing here has a default, because a forgotten reach would show only as a seam.
pub(crate) trait Operator: Any + Debug + Send + Sync + RefUnwindSafe {
    /// Takes its fields from a node and checks them and its inputs, so that running it can fail
    /// only because of its input.
    fn check(node: &mut Node<'_, '_>) -> Checked<Self>
    where
        Self: Sized;

    /// Which rows of its inputs one of its rows reads. Only asked of a graph with three axes.
    fn reach(&self, grids: Grids) -> Reach;

    /// Overwrites the context's output, or makes its sites.
    fn run(&self, context: &mut Context<'_>) -> strewn::Result<()>;
}

/// An operation, with what it makes, what that takes, and how a program may be rewritten around it.
pub(crate) type Checked<T> = Result<(T, Shape, Needs, Role)>;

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
    /// Whether a ReLU was fused into it.
    pub(crate) relu: bool,
    pub(crate) layer: Arc<str>,
}

pub(crate) enum Shape {
    /// A set of sites with this tensor stride.
    Sites(Vec<i32>),
    /// Features of this width, on the sites that are the last input.
    Placed(usize),
    /// Features of this width, on the sites of all inputs.
    RowWise(usize),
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

/// The strides of a step's rows and of an input's. Points count as voxels of stride one.
#[derive(Clone, Copy)]
pub(crate) struct Grids {
    pub(crate) own: [i64; 3],
    pub(crate) source: [i64; 3],
}

pub(crate) enum Reach {
    SameRows,
    /// The rows whose coordinates, less the site's own, are in these half-open ranges.
    Within(Margin),
    /// Any row, which forbids tiles.
    Whole,
}

impl Reach {
    fn of_kernel(region: &Region) -> Self {
        Self::Within(Margin([0, 1, 2].map(|axis| {
            let offsets = region.offsets().map(|offset| i64::from(offset[axis]));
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
    fn follower(&self, id: Id, op: impl Operator + 'static, needs: Needs) -> Self {
        Self {
            op: Arc::new(op),
            inputs: vec![id],
            needs,
            role: Role::Plain,
            relu: false,
            ..self.clone()
        }
    }
}
