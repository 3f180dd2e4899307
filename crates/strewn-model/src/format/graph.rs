//! The graph, as its JSON spells it. Every name here is part of the format.

use serde::Deserialize;
use serde_json::{Map, Value};

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Graph {
    pub(crate) dimension: usize,
    pub(crate) channels: usize,
    pub(crate) nodes: Vec<Node>,
    pub(crate) outputs: Vec<NamedOutput>,
    /// The voxels along each axis of the grid that the input must lie in.
    pub(crate) extent: Option<Vec<usize>>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct NamedOutput {
    pub(crate) name: String,
    pub(crate) node: usize,
    pub(crate) dense: Option<Dense>,
}

/// The grid that an output is laid out on.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Dense {
    pub(crate) extent: Vec<usize>,
    pub(crate) channels_last: bool,
}

#[derive(Debug, Deserialize)]
pub(crate) struct Node {
    /// The numbers of earlier nodes.
    #[serde(default)]
    pub(crate) inputs: Vec<usize>,
    /// The layer that it came from, for messages.
    #[serde(default)]
    pub(crate) layer: String,
    pub(crate) op: String,
    /// The rest, which only its operation can read.
    #[serde(flatten)]
    pub(crate) fields: Map<String, Value>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Reduction {
    Sum,
    Mean,
    Max,
    First,
}
