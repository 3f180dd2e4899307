//! Writes a fused program as a graph whose products are in eight bits.

use std::collections::HashMap;

use serde_json::{Value, json};
use strewn::conv::to_int8;
use strewn::memory;

use crate::error::Result;
use crate::format::{Contents, Tensor, Tensors, Values, parse};
use crate::ops::{Id, Matrices, Needs, Role, Step};
use crate::program::Program;

/// A value in bytes: its new node, and what one unit of each of its channels stands for. A value
/// that may be negative is read by a product as two runs of channels, the second of them negated.
#[derive(Clone)]
struct Bytes {
    node: usize,
    units: Vec<f32>,
}

struct Writer<'a> {
    nodes: Vec<Value>,
    tensors: Tensors,
    limits: &'a dyn Fn(Id) -> Vec<f32>,
    /// Each old step's new node, and its bytes if it has or was given any.
    numbers: HashMap<Id, usize>,
    bytes: HashMap<Id, Bytes>,
}

/// The new graph and its tensors. `limits` gives the value for 127 in each channel of a step.
pub(super) fn in_bytes(
    contents: &Contents,
    program: &Program,
    matrices: &[Matrices],
    limits: &dyn Fn(Id) -> Vec<f32>,
) -> Result<(String, Tensors)> {
    let mut graph: Value = parse("graph", contents.graph_text.as_bytes())?;
    let is_unsigned = never_negative(program);
    let is_bytes = kept_in_bytes(program, &is_unsigned);
    let (numbers, bytes) = (HashMap::new(), HashMap::new());
    let mut new = Writer { nodes: Vec::new(), tensors: Tensors::new(), limits, numbers, bytes };
    for (id, step) in program.live() {
        let node = if let Role::Product(number) = step.role {
            let input = new.readable(step.inputs[0], is_unsigned[step.inputs[0]]);
            let residual = step.inputs.get(1).map(|&id| (id, is_bytes[id]));
            new.product((id, step), &matrices[number], &input, residual, is_bytes[id])?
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
        if is_bytes[id] {
            let units = match step.role {
                Role::Product(_) => new.units(id),
                _ => step.inputs.iter().flat_map(|input| new.bytes[input].units.clone()).collect(),
            };
            new.bytes.insert(id, Bytes { node, units });
        }
    }
    for (number, output) in program.outputs.iter().enumerate() {
        graph["outputs"][number]["node"] = new.numbers[output].into();
    }
    graph["nodes"] = new.nodes.into();
    Ok((graph.to_string(), new.tensors))
}

/// Whether a step only picks among its inputs' values.
fn passes_bytes(step: &Step) -> bool {
    matches!(step.role, Role::Copies | Role::Joins | Role::Greatest)
}

fn never_negative(program: &Program) -> Vec<bool> {
    let mut known = vec![false; program.steps.len()];
    for (id, step) in program.live() {
        let is_inherited = passes_bytes(step) && step.inputs.iter().all(|&input| known[input]);
        known[id] = step.relu || matches!(step.role, Role::Rectifies) || is_inherited;
    }
    known
}

/// The steps that can make bytes, and whose readers can all take them.
fn kept_in_bytes(program: &Program, is_unsigned: &[bool]) -> Vec<bool> {
    let can_make = |(id, step): (Id, &Step)| match step.role {
        Role::Product(_) | Role::Copies => true,
        Role::Joins => step.inputs.iter().all(|&part| program.steps[part].width.is_multiple_of(4)),
        Role::Greatest => is_unsigned[id],
        _ => false,
    };
    let mut kept = Vec::from_iter(program.steps.iter().enumerate().map(can_make));
    program.outputs.iter().for_each(|&output| kept[output] = false);
    let live = Vec::from_iter(program.live());
    loop {
        let before = kept.clone();
        for &(id, step) in &live {
            if matches!(step.role, Role::Product(_)) {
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

    fn units(&self, id: Id) -> Vec<f32> {
        (self.limits)(id).into_iter().map(|limit| limit / 127.0).collect()
    }

    /// A value as unsigned bytes, which are made of it if need be.
    fn readable(&mut self, id: Id, is_unsigned: bool) -> Bytes {
        if !self.bytes.contains_key(&id) {
            let mut units = self.units(id);
            if !is_unsigned {
                units.extend(self.units(id).into_iter().map(|unit| -unit));
            }
            let scale = self.vector("scale", units.iter().map(|unit| unit.recip()));
            let node =
                self.push(json!({"op": "quantize", "inputs": [self.numbers[&id]], "scale": scale}));
            self.bytes.insert(id, Bytes { node, units });
        }
        self.bytes[&id].clone()
    }

    fn product(
        &mut self,
        (id, step): (Id, &Step),
        matrices: &Matrices,
        input: &Bytes,
        residual: Option<(Id, bool)>,
        is_bytes: bool,
    ) -> Result<Value> {
        let (depth, outputs) = (input.units.len(), step.width);
        let weight = |row: usize, column: usize| {
            let channel = row % depth;
            matrices.at(row / depth, channel % matrices.inputs, column) * input.units[channel]
        };
        let rows = matrices.volume * depth;
        let mut steps = vec![f32::MIN_POSITIVE; outputs];
        for row in 0..rows {
            (0..)
                .zip(&mut steps)
                .for_each(|(column, most)| *most = most.max(weight(row, column).abs() / 127.0));
        }
        let mut bytes = memory::zero_rows(rows, outputs)?;
        for (row, bytes) in bytes.chunks_exact_mut(outputs).enumerate() {
            (0..).zip(bytes).for_each(|(column, byte)| {
                *byte = to_int8(weight(row, column) / steps[column], -127.0)
            });
        }

        let units = if is_bytes { self.units(id) } else { vec![1.0; outputs] };
        let in_units = |values: &[f32]| {
            Vec::from_iter(values.iter().zip(&units).map(|(value, unit)| value / unit))
        };
        let bias = matrices.bias.clone().unwrap_or(vec![0.0; outputs]);
        let mut inputs = vec![input.node];
        let mut residual_scale = None;
        match residual {
            Some((id, true)) => {
                inputs.push(self.numbers[&id]);
                residual_scale = Some(in_units(&self.bytes[&id].units));
            }
            // A float is added as it is, so it must be in the output's units first.
            Some((id, false)) if is_bytes => {
                let scale = self.vector("scale", units.iter().map(|unit| unit.recip()));
                let shift = self.vector("shift", units.iter().map(|_| 0.0));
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
            "op": "byte_product", "layer": &*step.layer, "relu": step.relu, "bytes": is_bytes,
            "weight": self.store("weight", &[matrices.volume, depth, outputs], Values::I8(bytes)),
            "scale": self.vector("scale", in_units(&steps).into_iter()),
            "bias": self.vector("bias", in_units(&bias).into_iter()),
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
