//! Checks every node of a graph, so that running it can fail only for its input's sake.

use std::collections::HashSet;
use std::sync::Arc;

use strewn::coords::{MAX_DIMENSION, Region};

use super::parameters::Parameters;
use super::{Derive, Id, Matrices, Movement, POINTS, Program, RowWise, Step, Work};
use crate::error::{Error, Result, ensure};
use crate::format::{Graph, Node, Op, Reduction, Tensors};

const MAX_NODES: usize = 1 << 16;
const MAX_CHANNELS: usize = 1 << 16;
const MAX_OUTPUTS: usize = 1 << 10;

/// The graph's steps, one for each node, and the weights that its products name.
pub(crate) fn lower(graph: &Graph, tensors: &Tensors) -> Result<(Program, Vec<Matrices>)> {
    let Graph { dimension, channels, ref nodes, ref outputs } = *graph;
    for (name, count, most) in [
        ("axes", dimension, MAX_DIMENSION),
        ("input channels", channels, MAX_CHANNELS),
        ("nodes", nodes.len(), MAX_NODES),
        ("outputs", outputs.len(), MAX_OUTPUTS),
    ] {
        ensure!(
            (1..=most).contains(&count),
            Format,
            "the graph has {count} {name}, but must have from 1 to {most}"
        );
    }
    let mut lowering = Lowering {
        program: Program { dimension, steps: Vec::new(), outputs: Vec::new(), fixed_order: false },
        channels,
        parameters: Parameters::new(tensors, dimension),
        matrices: Vec::new(),
    };
    for (id, node) in nodes.iter().enumerate() {
        let layer = if node.layer.is_empty() { "".into() } else { format!(" ({:?})", node.layer) };
        let step = lowering.step(node).map_err(within(format!("node {id}{layer}")))?;
        lowering.program.steps.push(step);
    }
    let mut names = HashSet::new();
    for output in outputs {
        ensure!(names.insert(&output.name), Format, "two outputs are named {:?}", output.name);
        lowering.features(output.node).map_err(within(format!("the output {:?}", output.name)))?;
        lowering.program.outputs.push(output.node);
    }
    Ok((lowering.program, lowering.matrices))
}

fn within(place: String) -> impl FnOnce(Error) -> Error {
    move |error| match error {
        Error::Kernel(strewn::Error::OutOfMemory { .. }) => error,
        _ => Error::Format(format!("{place} is invalid: {error}")),
    }
}

/// The kinds of site that an operation takes.
#[derive(Clone, Copy)]
enum Kind {
    Points,
    /// Voxels or batches.
    Cells,
    Voxels,
    Any,
}

struct Lowering<'a> {
    program: Program,
    channels: usize,
    parameters: Parameters<'a>,
    matrices: Vec<Matrices>,
}

fn exactly<const COUNT: usize>(node: &Node) -> Result<[Id; COUNT]> {
    let found = node.inputs.len();
    let wrong = |_| Error::Format(format!("it has {found} inputs, but takes {COUNT}"));
    node.inputs[..].try_into().map_err(wrong)
}

/// The width of inputs among which one channel stands for all.
fn broadcast(widths: &[usize]) -> Result<usize> {
    let widest = widths.iter().copied().fold(1, usize::max);
    let agree = widths.iter().all(|&width| width == 1 || width == widest);
    ensure!(agree, Format, "its inputs have {widths:?} channels");
    Ok(widest)
}

fn without_first(reduction: Reduction) -> Result<Reduction> {
    ensure!(reduction != Reduction::First, Format, "only 'reduce' can take the first row");
    Ok(reduction)
}

fn empty_value(reduction: Reduction, empty: Option<f32>) -> Result<f32> {
    ensure!(empty.is_none() || reduction == Reduction::Max, Format, "only a maximum has 'empty'");
    Ok(empty.unwrap_or(0.0))
}

impl<'a> Lowering<'a> {
    fn earlier(&self, id: Id) -> Result<&Step> {
        let missing = || Error::Format(format!("node {id} does not come before it"));
        self.program.steps.get(id).ok_or_else(missing)
    }

    /// The width of a value that must be features.
    fn features(&self, id: Id) -> Result<usize> {
        let step = self.earlier(id)?;
        ensure!(!step.is_sites(), Format, "node {id} is a set of sites, not features");
        Ok(step.width)
    }

    /// The stride of a value that must be a set of sites.
    fn sites(&self, id: Id, kind: Kind) -> Result<&[i32]> {
        ensure!(self.earlier(id)?.is_sites(), Format, "node {id} is features, not a set of sites");
        self.lies_on(id, kind)
    }

    fn lies_on(&self, id: Id, kind: Kind) -> Result<&[i32]> {
        let stride = self.program.stride(id);
        let (fits, name) = match kind {
            Kind::Points => (stride.is_empty(), "points"),
            Kind::Cells => (!stride.is_empty(), "voxels or batches"),
            Kind::Voxels => (stride.first().is_some_and(|&size| size > 0), "voxels"),
            Kind::Any => (true, ""),
        };
        ensure!(fits, Format, "the rows of node {id} are not {name}");
        Ok(stride)
    }

    fn step(&mut self, node: &'a Node) -> Result<Step> {
        let id = self.program.steps.len();
        ensure!(
            (id == POINTS) == matches!(node.op, Op::Points {}),
            Format,
            "the first node, and no other, must be 'points'"
        );
        let (work, inputs, sites, width) = if let Some(work) = self.derivation(node)? {
            (work, node.inputs.clone(), id, 0)
        } else if let Some((work, width)) = self.placement(node)? {
            let (inputs, sites) = node.inputs.split_at(node.inputs.len() - 1);
            (work, inputs.to_vec(), sites[0], width)
        } else {
            let (work, width) = self.row_wise(node)?;
            (work, node.inputs.clone(), self.program.steps[node.inputs[0]].sites, width)
        };
        ensure!(width <= MAX_CHANNELS, Format, "{width} channels pass the limit of {MAX_CHANNELS}");
        Ok(Step { work, inputs, sites, width, layer: node.layer.as_str().into() })
    }

    fn checked_stride(&self, stride: &[i32]) -> Result<Vec<i32>> {
        let axes = self.program.dimension;
        ensure!(
            stride.len() == axes && stride.iter().all(|&size| size > 0),
            Format,
            "its stride is not {axes} positive numbers"
        );
        Ok(stride.to_vec())
    }

    /// The work of a node that makes a set of sites.
    fn derivation(&mut self, node: &'a Node) -> Result<Option<Work>> {
        let axes = self.program.dimension;
        let divides = |fine: &[i32], coarse: &[i32]| {
            let holds = fine.iter().zip(coarse).all(|(fine, coarse)| coarse % fine == 0);
            ensure!(holds, Format, "the stride {fine:?} does not divide the stride {coarse:?}");
            Ok(())
        };
        let (derive, stride) = match &node.op {
            Op::Points {} => exactly::<0>(node).map(|_| (Derive::Points, Vec::new()))?,
            Op::Voxels { stride } => {
                let ([of], stride) = (exactly(node)?, self.checked_stride(stride)?);
                if !self.sites(of, Kind::Any)?.is_empty() {
                    divides(self.sites(of, Kind::Voxels)?, &stride)?;
                }
                (Derive::Voxels { sorted: false }, stride)
            }
            Op::Batches {} => {
                self.sites(exactly::<1>(node)?[0], Kind::Any)?;
                (Derive::Batches, vec![0; axes])
            }
            Op::Expand { offsets, stride } => {
                self.sites(exactly::<1>(node)?[0], Kind::Cells)?;
                (Derive::Expand(self.parameters.region(offsets)?), self.checked_stride(stride)?)
            }
            Op::Union {} => {
                ensure!(!node.inputs.is_empty(), Format, "it has no inputs");
                let mut finest = vec![i32::MAX; axes];
                for &part in &node.inputs {
                    let stride = self.sites(part, Kind::Voxels)?;
                    finest
                        .iter_mut()
                        .zip(stride)
                        .for_each(|(least, &size)| *least = size.min(*least));
                }
                node.inputs.iter().try_for_each(|&id| divides(&finest, self.program.stride(id)))?;
                (Derive::Union, finest)
            }
            Op::Corners {} => {
                self.sites(exactly::<1>(node)?[0], Kind::Points)?;
                (Derive::Corners, vec![1; axes])
            }
            Op::Prune {} => {
                let [mask] = exactly(node)?;
                ensure!(self.features(mask)? == 1, Format, "its mask does not have one channel");
                (Derive::Prune, self.lies_on(mask, Kind::Cells)?.to_vec())
            }
            _ => return Ok(None),
        };
        Ok(Some(Work::Sites(derive, stride)))
    }

    /// The width of the features that a node moves from one kind of site to another.
    fn moves(&self, node: &Node, from: Kind, to: Kind) -> Result<usize> {
        let [features, sites] = exactly(node)?;
        let width = self.features(features)?;
        self.lies_on(features, from)?;
        self.sites(sites, to).map(|_| width)
    }

    /// The work and width of a node whose last input is the sites that it writes on.
    fn placement(&mut self, node: &'a Node) -> Result<Option<(Work, usize)>> {
        use Kind::{Any, Cells, Points, Voxels};
        let (movement, width) = match node.op {
            Op::Input {} => {
                self.sites(exactly::<1>(node)?[0], Points)?;
                return Ok(Some((Work::Input, self.channels)));
            }
            Op::Constant { ref values } => {
                self.sites(exactly::<1>(node)?[0], Any)?;
                let (values, [width]) = self.parameters.floats(values, [None])?;
                return Ok(Some((Work::Constant(values.into()), width)));
            }
            Op::Convolution { ref offsets, ref weight, ref bias, groups } => {
                let inputs = self.moves(node, Cells, Cells)?;
                let region = Some(self.parameters.region(offsets)?);
                return self.product((weight, bias.as_deref()), region, inputs, groups).map(Some);
            }
            Op::Channelwise { ref offsets, ref weight } => {
                let width = self.moves(node, Cells, Cells)?;
                let region = self.parameters.region(offsets)?;
                let weights = self.parameters.floats(weight, [region.volume(), width].map(Some))?;
                (Movement::Channelwise { region, weights: weights.0.into() }, width)
            }
            Op::Pool { ref offsets, reduction, empty } => {
                let region = self.parameters.region(offsets)?;
                let (reduction, empty) =
                    (without_first(reduction)?, empty_value(reduction, empty)?);
                (Movement::Pool { region, reduction, empty }, self.moves(node, Cells, Cells)?)
            }
            Op::Reduce { reduction, empty } => {
                let empty = empty_value(reduction, empty)?;
                (Movement::Reduce { reduction, empty }, self.moves(node, Any, Cells)?)
            }
            Op::Gather {} => (Movement::Gather, self.moves(node, Cells, Any)?),
            Op::Interpolate {} => (Movement::Interpolate, self.moves(node, Voxels, Points)?),
            Op::Splat {} => (Movement::Splat, self.moves(node, Points, Voxels)?),
            _ => return Ok(None),
        };
        Ok(Some((Work::Move(movement), width)))
    }

    fn product(
        &mut self,
        names: (&str, Option<&str>),
        region: Option<Arc<Region>>,
        inputs: usize,
        groups: usize,
    ) -> Result<(Work, usize)> {
        let volume = region.as_deref().map(Region::volume);
        let matrices = self.parameters.matrices(names, volume, inputs, groups)?;
        let width = matrices.outputs;
        self.matrices.push(matrices);
        Ok((Work::Product { matrices: self.matrices.len() - 1, region, relu: false }, width))
    }

    /// The work and width of a node whose inputs all have its own rows.
    fn row_wise(&mut self, node: &'a Node) -> Result<(Work, usize)> {
        ensure!(!node.inputs.is_empty(), Format, "it has no inputs");
        let widths: Vec<_> =
            node.inputs.iter().map(|&id| self.features(id)).collect::<Result<_>>()?;
        let sites = |id: Id| self.program.steps[id].sites;
        ensure!(
            node.inputs.iter().all(|&id| sites(id) == sites(node.inputs[0])),
            Format,
            "its inputs lie on different sites"
        );
        match node.op {
            Op::Concat {} => {
                let width = widths.into_iter().fold(0, usize::saturating_add);
                return Ok((Work::RowWise(RowWise::Concat), width));
            }
            Op::Binary { function } => {
                exactly::<2>(node)?;
                return Ok((Work::RowWise(RowWise::Binary(function)), broadcast(&widths)?));
            }
            Op::Select {} => {
                exactly::<3>(node)?;
                return Ok((Work::RowWise(RowWise::Select), broadcast(&widths)?));
            }
            _ => exactly::<1>(node)?,
        };
        let width = widths[0];
        let (work, width) = match node.op {
            Op::Linear { ref weight, ref bias, groups } => {
                return self.product((weight, bias.as_deref()), None, width, groups);
            }
            Op::Affine { ref scale, ref shift } => {
                let scale = self.parameters.floats(scale, [Some(width)])?.0.into();
                let shift = self.parameters.floats(shift, [Some(width)])?.0.into();
                (RowWise::Affine { scale, shift }, width)
            }
            Op::Columns { ref indices } => {
                let indices = self.parameters.integers(indices, [None])?;
                ensure!(
                    indices.iter().all(|&index| (0..width as i32).contains(&index)),
                    Format,
                    "it names a column that is not among the input's {width}"
                );
                (RowWise::Columns(bytemuck::cast_slice(indices).into()), indices.len())
            }
            Op::Unary(function) => (RowWise::Unary(function), width),
            Op::ReduceColumns { reduction } => {
                (RowWise::ReduceColumns(without_first(reduction)?), 1)
            }
            Op::Softmax { log } => (RowWise::Softmax { log }, width),
            Op::LayerNorm { epsilon } => (RowWise::LayerNorm { epsilon }, width),
            _ => unreachable!("every other operation is a derivation or a placement"),
        };
        Ok((Work::RowWise(work), width))
    }
}
