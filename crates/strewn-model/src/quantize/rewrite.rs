//! Writes a fused program as a graph whose GEMMs are in int8.

use std::collections::HashMap;

use serde_json::{Value, json};
use strewn::conv::to_int8;
use strewn::memory;

use crate::error::Result;
use crate::format::{Contents, Tensor, Tensors, Values, parse};
use crate::ops::{Id, Matrices, Needs, Role, Step};
use crate::program::Program;

/// An int8 value: its new node, and each channel's scale. A GEMM reads a value that may be negative
/// as twice as many channels, of which the second half is negated.
#[derive(Clone)]
struct Int8Value {
    node: usize,
    scales: Vec<f32>,
}

struct Writer<'a> {
    nodes: Vec<Value>,
    tensors: Tensors,
    limits: &'a dyn Fn(Id) -> Vec<f32>,
    /// Each old step's new node, and its int8 if it has or was given any.
    numbers: HashMap<Id, usize>,
    int8: HashMap<Id, Int8Value>,
}

/// The new graph and its tensors. `limits` gives the value for 127 in each channel of a step.
pub(super) fn in_int8(
    contents: &Contents,
    program: &Program,
    matrices: &[Matrices],
    limits: &dyn Fn(Id) -> Vec<f32>,
) -> Result<(String, Tensors)> {
    let mut graph: Value = parse("graph", contents.graph_text.as_bytes())?;
    let is_unsigned = never_negative(program);
    let is_int8 = kept_in_int8(program, &is_unsigned);
    let numbers = HashMap::new();
    let int8 = HashMap::new();
    let mut new = Writer { nodes: Vec::new(), tensors: Tensors::new(), limits, numbers, int8 };
    for (id, step) in program.live() {
        let node = if let Role::Gemm(number) = step.role {
            let input = new.gemm_input(step.inputs[0], is_unsigned[step.inputs[0]]);
            let residual = step.inputs.get(1).map(|&id| (id, is_int8[id]));
            new.gemm(id, step, &matrices[number], &input, residual, is_int8[id])?
        } else {
            let mut node = graph["nodes"][id].take();
            let inputs = &contents.graph.nodes[id].inputs;
            node["inputs"] = inputs.iter().map(|input| new.numbers[input]).collect();
            for name in contents.graph.nodes[id].fields.values().filter_map(Value::as_str) {
                new.tensors
                    .extend(contents.tensors.get(name).map(|own| (name.into(), own.clone())));
            }
            node
        };
        let node = new.push(node);
        new.numbers.insert(id, node);
        if is_int8[id] {
            let scales = match step.role {
                Role::Gemm(_) => new.scales(id),
                _ => step.inputs.iter().flat_map(|input| new.int8[input].scales.clone()).collect(),
            };
            new.int8.insert(id, Int8Value { node, scales });
        }
    }
    for (number, output) in program.outputs.iter().enumerate() {
        graph["outputs"][number]["node"] = new.numbers[output].into();
    }
    graph["nodes"] = new.nodes.into();
    Ok((graph.to_string(), new.tensors))
}

/// Whether a step only picks among its inputs' values.
fn passes_int8(step: &Step) -> bool {
    matches!(step.role, Role::Gather | Role::Concat | Role::Max)
}

fn never_negative(program: &Program) -> Vec<bool> {
    let mut known = vec![false; program.steps.len()];
    for (id, step) in program.live() {
        let is_inherited = passes_int8(step) && step.inputs.iter().all(|&input| known[input]);
        known[id] = step.relu || matches!(step.role, Role::Relu) || is_inherited;
    }
    known
}

/// The steps that can make int8, and whose readers can all take them.
fn kept_in_int8(program: &Program, is_unsigned: &[bool]) -> Vec<bool> {
    let can_make = |(id, step): (Id, &Step)| match step.role {
        Role::Gemm(_) | Role::Gather => true,
        Role::Concat => {
            step.inputs.iter().all(|&part| program.steps[part].channels().is_multiple_of(4))
        }
        Role::Max => is_unsigned[id],
        _ => false,
    };
    let mut kept = Vec::from_iter(program.steps.iter().enumerate().map(can_make));
    program.outputs.iter().for_each(|&output| kept[output] = false);
    let live = Vec::from_iter(program.live());
    loop {
        let before = kept.clone();
        for &(id, step) in &live {
            if matches!(step.role, Role::Gemm(_)) {
                kept[step.inputs[0]] &= is_unsigned[step.inputs[0]];
            } else {
                kept[id] &= step.inputs.iter().all(|&input| kept[input]);
                let takes = kept[id];
                step.inputs.iter().for_each(|&input| kept[input] &= takes);
            }
        }
        if kept == before {
            return kept;
        }
    }
}

impl Writer<'_> {
    fn push(&mut self, node: Value) -> usize {
        self.nodes.push(node);
        self.nodes.len() - 1
    }

    /// Stores a tensor of the next node.
    fn store(&mut self, field: &str, shape: &[usize], values: Values) -> String {
        let name = format!("int8/{}.{field}", self.nodes.len());
        self.tensors.insert(name.clone(), Tensor { shape: shape.to_vec(), values });
        name
    }

    fn vector(&mut self, field: &str, values: impl Iterator<Item = f32>) -> String {
        let values = Vec::from_iter(values);
        self.store(field, &[values.len()], Values::F32(values))
    }

    fn scales(&self, id: Id) -> Vec<f32> {
        (self.limits)(id).into_iter().map(|limit| limit / 127.0).collect()
    }

    /// A value as unsigned int8, after a `quantize` node if it needs one.
    fn gemm_input(&mut self, id: Id, is_unsigned: bool) -> Int8Value {
        if !self.int8.contains_key(&id) {
            let mut scales = self.scales(id);
            if !is_unsigned {
                scales.extend(self.scales(id).into_iter().map(|scale| -scale));
            }
            let scale = self.vector("scale", scales.iter().map(|scale| scale.recip()));
            let node =
                self.push(json!({"op": "quantize", "inputs": [self.numbers[&id]], "scale": scale}));
            self.int8.insert(id, Int8Value { node, scales });
        }
        self.int8[&id].clone()
    }

    fn gemm(
        &mut self,
        id: Id,
        step: &Step,
        matrices: &Matrices,
        input: &Int8Value,
        residual: Option<(Id, bool)>,
        is_int8: bool,
    ) -> Result<Value> {
        let depth = input.scales.len();
        let outputs = step.channels();
        let weight = |row: usize, column: usize| {
            let channel = row % depth;
            matrices.at(row / depth, channel % matrices.inputs, column) * input.scales[channel]
        };
        let rows = matrices.volume * depth;
        let mut steps = vec![f32::MIN_POSITIVE; outputs];
        for row in 0..rows {
            (0..)
                .zip(&mut steps)
                .for_each(|(column, most)| *most = most.max(weight(row, column).abs() / 127.0));
        }
        let mut int8 = memory::zero_rows(rows, outputs)?;
        for (row, int8) in int8.chunks_exact_mut(outputs).enumerate() {
            (0..).zip(int8).for_each(|(column, out)| {
                *out = to_int8(weight(row, column) / steps[column], -127.0)
            });
        }

        let scales = if is_int8 { self.scales(id) } else { vec![1.0; outputs] };
        let rescaled = |values: &[f32]| {
            Vec::from_iter(values.iter().zip(&scales).map(|(value, scale)| value / scale))
        };
        let bias = matrices.bias.clone().unwrap_or(vec![0.0; outputs]);
        let mut inputs = vec![input.node];
        let mut residual_scale = None;
        match residual {
            Some((id, true)) => {
                inputs.push(self.numbers[&id]);
                residual_scale = Some(rescaled(&self.int8[&id].scales));
            }
            // A float is added as it is, so it must be in the output's scales first.
            Some((id, false)) if is_int8 => {
                let scale = self.vector("scale", scales.iter().map(|scale| scale.recip()));
                let shift = self.vector("shift", scales.iter().map(|_| 0.0));
                let of = [self.numbers[&id]];
                inputs.push(
                    self.push(
                        json!({"op": "affine", "inputs": of, "scale": scale, "shift": shift}),
                    ),
                );
            }
            Some((id, false)) => inputs.push(self.numbers[&id]),
            None => {}
        }
        let mut node = json!({
            "op": "byte_product", "layer": &*step.layer, "relu": step.relu, "bytes": is_int8,
            "weight": self.store("weight", &[matrices.volume, depth, outputs], Values::I8(int8)),
            "scale": self.vector("scale", rescaled(&steps).into_iter()),
            "bias": self.vector("bias", rescaled(&bias).into_iter()),
        });
        if let Some(scale) = residual_scale {
            node["residual_scale"] = self.vector("residual_scale", scale.into_iter()).into();
        }
        if let Needs::Pairs(region) = &step.needs {
            let offsets = Values::I32(region.offsets().flatten().copied().collect());
            node["offsets"] =
                self.store("offsets", &[region.volume(), region.dimension()], offsets).into();
            inputs.push(self.numbers[&step.sites]);
        }
        node["inputs"] = inputs.into();
        Ok(node)
    }
}
