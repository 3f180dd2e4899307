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
