//! The tensors that nodes name, checked for their use.

use std::collections::HashMap;
use std::sync::Arc;

use strewn::conv::{Int16Weights, PackedWeights, Weights};
use strewn::coords::Region;
use strewn::exec::Executor;
use strewn::{Rows, memory};

use crate::error::{Error, Result, ensure};
use crate::format::{Tensors, Values};

/// Each use of a tensor takes a copy. So that a small file cannot ask for much memory, all uses
/// together may take this many times the file's values, and `FREE_VALUES` more.
const MAX_USES: usize = 64;
const FREE_VALUES: usize = 1 << 22;

/// The weights of a convolution or linear map, before they are packed.
#[derive(Debug)]
pub(crate) struct Matrices {
    /// Of shape (volume, inputs / groups, outputs).
    values: Vec<f32>,
    pub(crate) bias: Option<Vec<f32>>,
    pub(crate) volume: usize,
    pub(crate) inputs: usize,
    outputs: usize,
    groups: usize,
}

/// The same weights, as the kernel reads them.
#[derive(Debug)]
pub(crate) struct Packed {
    pub(crate) weights: PackedWeights<f32>,
    /// Used in their place, if the model allows int16 and this layer gains from it.
    pub(crate) int16: Option<Int16Weights>,
    pub(crate) bias: Option<Vec<f32>>,
}

impl Matrices {
    /// The weight from an input channel to an output channel, which is zero across groups.
    pub(crate) fn at(&self, offset: usize, input: usize, output: usize) -> f32 {
        let depth = self.inputs / self.groups;
        let is_linked = self.groups == 1 || input / depth == output / (self.outputs / self.groups);
        if is_linked {
            self.values[(offset * depth + input % depth) * self.outputs + output]
        } else {
            0.0
        }
    }

    /// Folds in `output * scale + shift`.
    pub(crate) fn fold(&mut self, scale: &[f32], shift: &[f32]) {
        for row in self.values.chunks_exact_mut(self.outputs.max(1)) {
            row.iter_mut().zip(scale).for_each(|(weight, scale)| *weight *= scale);
        }
        let bias = self.bias.get_or_insert_with(|| vec![0.0; scale.len()]);
        for (bias, (scale, shift)) in bias.iter_mut().zip(scale.iter().zip(shift)) {
            *bias = *bias * scale + shift;
        }
    }

    pub(crate) fn pack(self, exec: &dyn Executor) -> Result<Packed> {
        let Self { values, bias, volume, inputs, outputs, groups } = self;
        let weights = Weights::grouped(&values, volume, inputs, outputs, groups)?;
        Ok(Packed { weights: PackedWeights::new(weights, exec)?, int16: None, bias })
    }
}

pub(crate) struct Parameters<'a> {
    tensors: &'a Tensors,
    pub(super) dimension: usize,
    /// Those of all GEMMs so far.
    pub(crate) gemms: Vec<Matrices>,
    regions: HashMap<String, Arc<Region>>,
    allowance: usize,
}

impl<'a> Parameters<'a> {
    pub(crate) fn new(tensors: &'a Tensors, dimension: usize) -> Self {
        let values = tensors.values().map(|tensor| match &tensor.values {
            Values::F32(values) => values.len(),
            Values::I32(values) => values.len(),
            Values::I8(values) => values.len(),
        });
        let allowance = values.sum::<usize>().saturating_mul(MAX_USES).saturating_add(FREE_VALUES);
        Self { tensors, dimension, gemms: Vec::new(), regions: HashMap::new(), allowance }
    }

    /// A tensor and its shape, which must have the lengths that are given in `shape`.
    fn find<const RANK: usize>(
        &self,
        name: &str,
        shape: [Option<usize>; RANK],
    ) -> Result<(&'a Values, [usize; RANK])> {
        let missing = || Error::Format(format!("the file has no tensor {name:?}"));
        let tensor = self.tensors.get(name).ok_or_else(missing)?;
        let fits = |found: &[usize; RANK]| {
            found.iter().zip(shape).all(|(&len, wanted)| wanted.map_or(len > 0, |w| w == len))
        };
        let found = tensor.shape[..].try_into().ok().filter(fits).ok_or_else(|| {
            let wanted = shape.map(|len| len.map_or("n".into(), |len| len.to_string())).join(", ");
            let found = &tensor.shape[..tensor.shape.len().min(8)];
            Error::Format(format!("the tensor {name:?} has shape {found:?}, but needs [{wanted}]"))
        })?;
        Ok((&tensor.values, found))
    }

    fn charge(&mut self, values: usize) -> Result<()> {
        ensure!(
            values <= self.allowance,
            Format,
            "the graph uses the file's tensors more than {MAX_USES} times over"
        );
        self.allowance -= values;
        Ok(())
    }

    pub(crate) fn floats<const RANK: usize>(
        &mut self,
        name: &str,
        shape: [Option<usize>; RANK],
    ) -> Result<(&'a [f32], [usize; RANK])> {
        let (Values::F32(values), shape) = self.find(name, shape)? else {
            return Err(Error::Format(format!("the tensor {name:?} must be F32")));
        };
        self.charge(values.len())?;
        Ok((values, shape))
    }

    pub(crate) fn int8<const RANK: usize>(
        &mut self,
        name: &str,
        shape: [Option<usize>; RANK],
    ) -> Result<(&'a [i8], [usize; RANK])> {
        let (Values::I8(values), shape) = self.find(name, shape)? else {
            return Err(Error::Format(format!("the tensor {name:?} must be I8")));
        };
        self.charge(values.len())?;
        Ok((values, shape))
    }

    pub(crate) fn integers<const RANK: usize>(
        &mut self,
        name: &str,
        shape: [Option<usize>; RANK],
    ) -> Result<&'a [i32]> {
        let (Values::I32(values), _) = self.find(name, shape)? else {
            return Err(Error::Format(format!("the tensor {name:?} must be I32")));
        };
        self.charge(values.len())?;
        Ok(values)
    }

    pub(crate) fn region(&mut self, name: &str) -> Result<Arc<Region>> {
        if !self.regions.contains_key(name) {
            let axes = self.dimension;
            let offsets = self.integers(name, [None, Some(axes)])?;
            let offsets = Rows::new(offsets, offsets.len() / axes, axes)?;
            self.regions.insert(name.into(), Arc::new(Region::explicit(offsets, &vec![1; axes])?));
        }
        // Plans are looked up by their offsets, which takes as long as a copy.
        self.charge(self.regions[name].volume() * self.dimension)?;
        Ok(Arc::clone(&self.regions[name]))
    }

    /// Adds the weights of a layer with `inputs` channels, and gives their number and their outputs.
    /// Without a `volume` they have no first axis.
    pub(crate) fn matrices(
        &mut self,
        weight: &str,
        bias: Option<&str>,
        volume: Option<usize>,
        inputs: usize,
        groups: usize,
    ) -> Result<(usize, usize)> {
        let depth = inputs.checked_div(groups);
        let (values, outputs) = if volume.is_some() {
            self.floats(weight, [volume, depth, None]).map(|(values, shape)| (values, shape[2]))?
        } else {
            self.floats(weight, [depth, None]).map(|(values, shape)| (values, shape[1]))?
        };
        let volume = volume.unwrap_or(1);
        Weights::grouped(values, volume, inputs, outputs, groups)?;
        let bias = bias.map(|name| self.floats(name, [Some(outputs)])).transpose()?;
        let bias = bias.map(|(values, _)| values.to_vec());
        let values = memory::copied(values)?;
        self.gemms.push(Matrices { values, bias, volume, inputs, outputs, groups });
        Ok((self.gemms.len() - 1, outputs))
    }
}
