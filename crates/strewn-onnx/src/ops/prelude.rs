//! What most operators use.

pub(super) use std::ffi::CStr;
pub(super) use std::marker::PhantomData;

pub(super) use strewn::{Error, Float, Result, Rows, RowsMut};

pub(super) use crate::api::ensure;
pub(super) use crate::context::{Context, Input, optional, required};
pub(super) use crate::node::Node;
pub(super) use crate::operator::Operator;
pub(super) use crate::plans::Planner;
pub(super) use crate::tensor::{BOOL, DOUBLE, FLOAT, INT32, INT64, Tensor, Type, Value};
