//! The graph, as its JSON spells it. Every name here is part of the format.

use serde::Deserialize;

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Graph {
    pub(crate) dimension: usize,
    pub(crate) channels: usize,
    pub(crate) nodes: Vec<Node>,
    pub(crate) outputs: Vec<NamedOutput>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct NamedOutput {
    pub(crate) name: String,
    pub(crate) node: usize,
}

#[derive(Debug, Deserialize)]
pub(crate) struct Node {
    /// The numbers of earlier nodes.
    #[serde(default)]
    pub(crate) inputs: Vec<usize>,
    /// The layer that it came from, for messages.
    #[serde(default)]
    pub(crate) layer: String,
    #[serde(flatten)]
    pub(crate) op: Op,
}

/// Strings name tensors. Variants without fields keep their braces, so that serde refuses a field
/// that this version does not know.
#[derive(Debug, Deserialize)]
#[serde(tag = "op", rename_all = "snake_case", deny_unknown_fields)]
pub(crate) enum Op {
    // Sets of sites.
    Points {},
    Voxels { stride: Vec<i32> },
    Batches {},
    Expand { offsets: String, stride: Vec<i32> },
    Union {},
    Corners {},
    Prune {},

    // Features that start on some sites, or move to them.
    Input {},
    Constant { values: String },
    Convolution { offsets: String, weight: String, bias: Option<String>, groups: usize },
    Channelwise { offsets: String, weight: String },
    Pool { offsets: String, reduction: Reduction, empty: Option<f32> },
    Reduce { reduction: Reduction, empty: Option<f32> },
    Gather {},
    Interpolate {},
    Splat {},

    // Features that are computed row by row.
    Linear { weight: String, bias: Option<String>, groups: usize },
    Affine { scale: String, shift: String },
    Unary(Unary),
    Binary { function: Binary },
    Select {},
    Concat {},
    Columns { indices: String },
    ReduceColumns { reduction: Reduction },
    Softmax { log: bool },
    LayerNorm { epsilon: f32 },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Reduction {
    Sum,
    Mean,
    Max,
    First,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(tag = "function", rename_all = "snake_case", deny_unknown_fields)]
pub(crate) enum Unary {
    Relu {},
    LeakyRelu { slope: f32 },
    Elu { alpha: f32 },
    Gelu {},
    GeluTanh {},
    Sigmoid {},
    Silu {},
    Tanh {},
    Softplus {},
    Clamp { min: Option<f32>, max: Option<f32> },
    Abs {},
    Exp {},
    Log {},
    Sin {},
    Cos {},
    Power { exponent: f32 },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Binary {
    Add,
    Subtract,
    Multiply,
    Divide,
    Maximum,
    Minimum,
    Greater,
    GreaterEqual,
}
