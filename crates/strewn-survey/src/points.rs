//! Points as a network sees them.

use strewn::exec::Executor;
use strewn::memory;
use strewn_model::features::{self, Column, Feature};

use crate::error::Result;

/// Positions in a network's unit, and the attributes that its features read.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Points {
    /// Each point's x, y and z.
    pub positions: Vec<[f64; 3]>,
    /// Each attribute's name and values. One that its file declares to mean no data is NaN.
    pub attributes: Vec<(String, Vec<f64>)>,
}

impl Points {
    pub(crate) fn zeros(count: usize, names: &[String]) -> Result<Self> {
        let attributes = names.iter().map(|name| Ok((name.clone(), memory::zeros(count)?)));
        Ok(Self {
            positions: memory::zeros(count)?,
            attributes: attributes.collect::<Result<_>>()?,
        })
    }

    /// The attributes, as a model's functions take them.
    pub fn columns(&self) -> Vec<Column<'_>> {
        self.attributes.iter().map(|(name, values)| Column::new(name, values)).collect()
    }

    /// One feature of each point.
    pub(crate) fn feature(&self, feature: &Feature, exec: &dyn Executor) -> Result<Vec<f32>> {
        let cloud = features::Cloud { positions: &self.positions, columns: &self.columns() };
        Ok(features::compute(
            std::slice::from_ref(feature),
            cloud,
            None,
            &mut strewn_model::no_progress,
            exec,
        )?)
    }
}

/// NaN in place of the value that means no data.
#[inline]
pub(crate) fn known(value: f64, no_data: Option<f64>) -> f64 {
    if Some(value) == no_data { f64::NAN } else { value }
}
