//! Checks every node of a graph, so that running it can fail only because of its input.

use std::collections::HashSet;

use strewn::coords::MAX_DIMENSION;

use super::Program;
use crate::error::{Error, Result, ensure};
use crate::format::{Graph, NamedOutput, Tensors};
use crate::ops::{self, Dtype, Matrices, Node, Parameters, Step, ValueType};

const MAX_NODES: usize = 1 << 16;
const MAX_CHANNELS: usize = 1 << 16;
const MAX_OUTPUTS: usize = 1 << 10;

/// The graph's steps, one for each node, and the weights that its GEMMs name.
pub(crate) fn lower(graph: &Graph, tensors: &Tensors) -> Result<(Program, Vec<Matrices>)> {
    let Graph { dimension, channels, ref nodes, ref outputs, ref extent } = *graph;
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
    let mut steps = Vec::<Step>::new();
    let mut parameters = Parameters::new(tensors, dimension);
    for (id, node) in nodes.iter().enumerate() {
        let layer = &node.layer;
        let place =
            if layer.is_empty() { format!("node {id}") } else { format!("node {id} ({layer:?})") };
        let unchecked = Node {
            steps: &steps,
            inputs: &node.inputs,
            layer,
            fields: node.fields.clone(),
            channels,
            dtype: Dtype::Float,
            parameters: &mut parameters,
        };
        let step = ops::lower(&node.op, unchecked);
        steps.push(step.and_then(within_limits).map_err(within(place))?);
    }
    let is_grid = |sides: &[usize]| sides.len() == dimension && !sides.contains(&0);
    let mut names = HashSet::new();
    for NamedOutput { name, node, dense } in outputs {
        ensure!(names.insert(name), Format, "two outputs are named {name:?}");
        let is_features = steps.get(*node).is_some_and(|step| step.value.is_float());
        ensure!(is_features, Format, "the output {name:?} is invalid: node {node} is not features");
        if let Some(dense) = dense {
            let is_on_voxels = steps[*node].stride.first().is_some_and(|&size| size > 0);
            let is_valid = is_on_voxels && is_grid(&dense.extent);
            ensure!(
                is_valid,
                Format,
                "the dense output {name:?} needs voxels, and {dimension} positive sides"
            );
        }
    }
    let is_valid = extent.as_deref().is_none_or(is_grid);
    ensure!(is_valid, Format, "the graph's extent is not {dimension} positive numbers");
    let outputs = outputs.iter().map(|output| output.node).collect();
    let program = Program {
        dimension,
        steps,
        outputs,
        may_sort: false,
        fixed_order: false,
        is_unbounded: false,
    };
    Ok((program, parameters.gemms))
}

fn within_limits(step: Step) -> Result<Step> {
    if let ValueType::Features { channels, .. } = step.value {
        ensure!(
            channels <= MAX_CHANNELS,
            Format,
            "{channels} channels pass the limit of {MAX_CHANNELS}"
        );
    }
    Ok(step)
}

fn within(place: String) -> impl FnOnce(Error) -> Error {
    move |error| match error {
        Error::Kernel(strewn::Error::OutOfMemory { .. }) => error,
        _ => Error::Format(format!("{place} is invalid: {error}")),
    }
}
