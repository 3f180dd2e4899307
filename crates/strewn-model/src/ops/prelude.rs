//! What most operations use.

pub(super) use std::any::Any;
pub(super) use std::sync::Arc;

pub(super) use serde::Deserialize;
pub(super) use strewn::coords::{CoordinateMap, Region};
pub(super) use strewn::segment::{self, Segments};
pub(super) use strewn::simd::vectorized;
pub(super) use strewn::strided::{self, View, ViewMut, exp};
pub(super) use strewn::{Rows, RowsMut, exec, memory};

pub(super) use super::context::{TASK_VALUES, each_row, sum};
pub(super) use super::node::{Checked, Kind, Node, Shape, broadcast, divides};
pub(super) use super::step::{Context, Id, Needs, Operator, Reach, Role, Step};
pub(super) use super::value::{Dtype, Features, FeaturesMut, ValueType};
pub(super) use crate::error::{Error, ensure};
pub(super) use crate::format::Reduction;
pub(super) use crate::plans::{Cells, Corners, destination};
pub(super) use crate::tiling::Margin;
