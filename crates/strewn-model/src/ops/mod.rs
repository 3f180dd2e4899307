//! The operations of a graph, each in a file of its own. Code outside this module knows them only
//! as [`Step`]s.
//!
//! A file's `check` takes the operation's fields from a node and checks them and its inputs, so that
//! its `run` can fail only because of the data.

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
mod prelude;
mod prune;
mod quantize;
mod reduce;
mod reduce_columns;
mod rescale;
mod select;
mod softmax;
mod splat;
mod step;
mod unary;
mod union;
mod value;
mod voxels;

pub(crate) use node::Node;
pub(crate) use parameters::{Matrices, Packed, Parameters};
pub(crate) use step::{Context, Id, Link, Needs, Reach, Role, Step};
pub(crate) use value::{Dtype, Features, FeaturesMut, ValueType};

use crate::error::{Error, Result, one_line};

type Lower = fn(Node<'_, '_>) -> Result<Step>;

/// Each saved operation, under its name in a file.
const TABLE: &[(&str, Lower)] = &[
    ("points", |node| node.lower(points::check)),
    ("voxels", |node| node.lower(voxels::check)),
    ("batches", |node| node.lower(batches::check)),
    ("expand", |node| node.lower(expand::check)),
    ("union", |node| node.lower(union::check)),
    ("corners", |node| node.lower(corners::check)),
    ("prune", |node| node.lower(prune::check)),
    ("rescale", |node| node.lower(rescale::check)),
    ("input", |node| node.lower(input::check)),
    ("constant", |node| node.lower(constant::check)),
    ("convolution", |node| node.lower(convolution::check)),
    ("channelwise", |node| node.lower(channelwise::check)),
    ("pool", |node| node.lower(pool::check)),
    ("reduce", |node| node.lower(reduce::check)),
    ("gather", |node| node.lower(gather::check)),
    ("carry", |node| node.lower(carry::check)),
    ("interpolate", |node| node.lower(interpolate::check)),
    ("splat", |node| node.lower(splat::check)),
    ("linear", |node| node.lower(linear::check)),
    ("affine", |node| node.lower(affine::check)),
    ("unary", |node| node.lower(unary::check)),
    ("binary", |node| node.lower(binary::check)),
    ("select", |node| node.lower(select::check)),
    ("concat", |node| node.lower(concat::check)),
    ("columns", |node| node.lower(columns::check)),
    ("reduce_columns", |node| node.lower(reduce_columns::check)),
    ("softmax", |node| node.lower(softmax::check)),
    ("layer_norm", |node| node.lower(layer_norm::check)),
    ("quantize", |node| node.lower(quantize::check)),
    ("byte_product", |node| node.lower(int8_gemm::check)),
];

/// Checks a node as the operation of this name.
pub(crate) fn lower(op: &str, node: Node<'_, '_>) -> Result<Step> {
    let (_, lower) = TABLE.iter().find(|(name, _)| *name == op).ok_or_else(|| {
        let known = Vec::from_iter(TABLE.iter().map(|(name, _)| *name)).join(", ");
        Error::Format(format!("unknown variant `{}`, expected one of {known}", one_line(op)))
    })?;
    lower(node)
}
