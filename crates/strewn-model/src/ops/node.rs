//! A node while it is being checked.

use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use strewn::coords::Region;

use super::parameters::Parameters;
use super::step::{Id, Needs, Operator, Reach, Role, Step};
use super::value::{Dtype, ValueType};
use crate::error::{Error, Result, ensure, one_line};
use crate::format::Reduction;

/// The kinds of site that an operation takes.
#[derive(Clone, Copy)]
pub(super) enum Kind {
    Points,
    /// Voxels or batches.
    Cells,
    Voxels,
    Any,
}

pub(crate) struct Node<'a, 'file> {
    /// The steps before it.
    pub(crate) steps: &'a [Step],
    pub(crate) inputs: &'a [Id],
    pub(crate) layer: &'a str,
    /// Those that its operation has not taken yet.
    pub(crate) fields: Map<String, Value>,
    /// The width of the graph's input.
    pub(crate) channels: usize,
    /// The output's type. An operation that makes int8 sets it.
    pub(crate) dtype: Dtype,
    pub(crate) parameters: &'a mut Parameters<'file>,
}

/// An operation, with what it makes, what that takes, and how a program may be rewritten around it.
pub(super) type Checked<T> = Result<(T, Shape, Needs, Role)>;

/// What an operation makes. It has no default reach, because a forgotten one would show only as a seam.
pub(super) enum Shape {
    /// A set of sites with this tensor stride.
    Sites(Vec<i32>, Reach),
    /// Features of this width, on the sites that are the last input.
    Placed(usize, Reach),
    /// Features of this width on the sites of all inputs, each row from the same row of those.
    RowWise(usize),
}

/// The common width of some inputs, of which those with one channel are broadcast.
pub(super) fn broadcast(widths: &[usize]) -> Result<usize> {
    let widest = widths.iter().copied().fold(1, usize::max);
    let agree = widths.iter().all(|&width| width == 1 || width == widest);
    ensure!(agree, Format, "its inputs have {widths:?} channels");
    Ok(widest)
}

pub(super) fn divides(fine: &[i32], coarse: &[i32]) -> Result<()> {
    let holds = fine.iter().zip(coarse).all(|(fine, coarse)| coarse % fine == 0);
    ensure!(holds, Format, "the stride {fine:?} does not divide the stride {coarse:?}");
    Ok(())
}

impl<'file> Node<'_, 'file> {
    pub(super) fn lower<T: Operator + 'static>(
        mut self,
        check: fn(&mut Self) -> Checked<T>,
    ) -> Result<Step> {
        let (op, shape, needs, role) = check(&mut self)?;
        if let Some(name) = self.fields.keys().next() {
            return Err(Error::Format(one_line(format_args!("unknown field `{name}`"))));
        }
        let steps = self.steps;
        let mut inputs = self.inputs.to_vec();
        let features = |channels| ValueType::Features { channels, dtype: self.dtype };
        let (sites, stride, value, reach) = match shape {
            Shape::Sites(stride, reach) => (steps.len(), stride, ValueType::Coordinates, reach),
            Shape::Placed(width, reach) => {
                let sites = inputs.pop().expect("its sites were checked");
                (sites, steps[sites].stride.clone(), features(width), reach)
            }
            Shape::RowWise(width) => {
                let Step { sites, stride, .. } = &steps[inputs[0]];
                let agree = inputs.iter().all(|&input| steps[input].sites == *sites);
                ensure!(agree, Format, "its inputs lie on different sites");
                (*sites, stride.clone(), features(width), Reach::SameRows)
            }
        };
        let op = Arc::new(op);
        let layer = self.layer.into();
        Ok(Step { op, inputs, sites, stride, value, needs, role, reach, relu: false, layer })
    }

    pub(super) fn dimension(&self) -> usize {
        self.parameters.dimension
    }

    pub(super) fn exactly<const COUNT: usize>(&self) -> Result<[Id; COUNT]> {
        let found = self.inputs.len();
        let wrong = |_| Error::Format(format!("it has {found} inputs, but takes {COUNT}"));
        self.inputs.try_into().map_err(wrong)
    }

    /// What `check` makes of each of one or more inputs.
    pub(super) fn each_input<T>(&self, check: impl Fn(Id) -> Result<T>) -> Result<Vec<T>> {
        ensure!(!self.inputs.is_empty(), Format, "it has no inputs");
        self.inputs.iter().map(|&input| check(input)).collect()
    }

    /// The widths of its inputs, which must be so many features.
    pub(super) fn widths<const COUNT: usize>(&self) -> Result<[usize; COUNT]> {
        self.each_input(|input| self.features(input))?;
        Ok(self.exactly()?.map(|input| self.steps[input].channels()))
    }

    fn earlier(&self, id: Id) -> Result<&Step> {
        let missing = || Error::Format(format!("node {id} does not come before it"));
        self.steps.get(id).ok_or_else(missing)
    }

    /// The channels and the type of a value that must be features.
    pub(super) fn typed(&self, id: Id) -> Result<(usize, Dtype)> {
        match self.earlier(id)?.value {
            ValueType::Features { channels, dtype } => Ok((channels, dtype)),
            ValueType::Coordinates => {
                Err(Error::Format(format!("node {id} is a set of sites, not features")))
            }
        }
    }

    /// The channels of a value that must be floats if this node makes floats, and else int8.
    pub(super) fn features(&self, id: Id) -> Result<usize> {
        let (channels, dtype) = self.typed(id)?;
        let needed = if dtype == Dtype::Float { "int8" } else { "floats" };
        let fits = (dtype == Dtype::Float) == (self.dtype == Dtype::Float);
        ensure!(fits, Format, "node {id} must be {needed}");
        Ok(channels)
    }

    /// Gives the output the type of the first input.
    pub(super) fn keep_dtype(&mut self) -> Result<()> {
        self.dtype = self.typed(self.each_input(Ok)?[0])?.1;
        Ok(())
    }

    /// The stride of a value that must be a set of sites.
    pub(super) fn sites(&self, id: Id, kind: Kind) -> Result<&[i32]> {
        ensure!(self.earlier(id)?.is_sites(), Format, "node {id} is features, not a set of sites");
        self.lies_on(id, kind)
    }

    pub(super) fn lies_on(&self, id: Id, kind: Kind) -> Result<&[i32]> {
        let stride = &self.steps[id].stride;
        let (fits, name) = match kind {
            Kind::Points => (stride.is_empty(), "points"),
            Kind::Cells => (!stride.is_empty(), "voxels or batches"),
            Kind::Voxels => (stride.first().is_some_and(|&size| size > 0), "voxels"),
            Kind::Any => (true, ""),
        };
        ensure!(fits, Format, "the rows of node {id} are not {name}");
        Ok(stride)
    }

    /// The width of the features that it moves from one kind of site to another.
    pub(super) fn moves(&self, from: Kind, to: Kind) -> Result<usize> {
        let [features, sites] = self.exactly()?;
        let width = self.features(features)?;
        self.lies_on(features, from)?;
        self.sites(sites, to).map(|_| width)
    }

    /// Takes a field. One that is absent is null, which only an `Option` accepts.
    pub(super) fn field<T: DeserializeOwned>(&mut self, name: &str) -> Result<T> {
        serde_json::from_value(self.fields.remove(name).unwrap_or_default())
            .map_err(|cause| Error::Format(format!("its field `{name}`: {}", one_line(cause))))
    }

    pub(super) fn all_fields<T: DeserializeOwned>(&mut self) -> Result<T> {
        let fields = std::mem::take(&mut self.fields);
        serde_json::from_value(fields.into()).map_err(|cause| Error::Format(one_line(cause)))
    }

    pub(super) fn stride(&mut self) -> Result<Vec<i32>> {
        let stride = self.field::<Vec<i32>>("stride")?;
        let axes = self.dimension();
        let is_valid = stride.len() == axes && stride.iter().all(|&size| size > 0);
        ensure!(is_valid, Format, "its stride is not {axes} positive numbers");
        Ok(stride)
    }

    pub(super) fn reduction(&mut self) -> Result<Reduction> {
        let reduction = self.field("reduction")?;
        ensure!(reduction != Reduction::First, Format, "only 'reduce' can take the first row");
        Ok(reduction)
    }

    pub(super) fn empty(&mut self, reduction: Reduction) -> Result<f32> {
        let empty: Option<f32> = self.field("empty")?;
        ensure!(
            empty.is_none() || reduction == Reduction::Max,
            Format,
            "only a maximum has 'empty'"
        );
        Ok(empty.unwrap_or(0.0))
    }

    pub(super) fn region(&mut self) -> Result<Arc<Region>> {
        self.field::<String>("offsets").and_then(|name| self.parameters.region(&name))
    }

    pub(super) fn floats<const RANK: usize>(
        &mut self,
        field: &str,
        shape: [Option<usize>; RANK],
    ) -> Result<(&'file [f32], [usize; RANK])> {
        self.field::<String>(field).and_then(|name| self.parameters.floats(&name, shape))
    }

    /// The number and the output width of the matrices of a GEMM.
    pub(super) fn matrices(
        &mut self,
        volume: Option<usize>,
        inputs: usize,
    ) -> Result<(usize, usize)> {
        let weight: String = self.field("weight")?;
        let bias: Option<String> = self.field("bias")?;
        let groups = self.field("groups")?;
        self.parameters.matrices(&weight, bias.as_deref(), volume, inputs, groups)
    }
}
