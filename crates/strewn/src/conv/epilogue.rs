//! How a convolution's sums become its output.

use bytemuck::Pod;

use crate::{Float, Rows};

/// The last step of a convolution whose sums are `S`.
pub(super) trait Finish<S>: Sync {
    /// What the output holds. If that is `S`, sums may grow in the output itself.
    type Value: Pod + Send;

    /// Whether sums that grew in the output are already final.
    fn is_identity(&self) -> bool;
    /// Writes a row's channels from `channel` on. With no `sums`, those are in `out`.
    fn apply(&self, sums: Option<&[S]>, row: usize, channel: usize, out: &mut [Self::Value]);
}

/// What is applied to each output row while it is still in cache, in the order of the fields.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Epilogue<'a, T> {
    /// Added to every row.
    pub bias: Option<&'a [T]>,
    /// Added row by row.
    pub residual: Option<Rows<'a, T>>,
    /// Whether negative values then become zero.
    pub relu: bool,
}

impl<T> Default for Epilogue<'_, T> {
    fn default() -> Self {
        Self { bias: None, residual: None, relu: false }
    }
}

impl<'a, T> Epilogue<'a, T> {
    /// The same, with this [`bias`](Self::bias).
    #[must_use]
    pub fn with_bias(self, bias: Option<&'a [T]>) -> Self {
        Self { bias, ..self }
    }

    /// The same, with this [`residual`](Self::residual).
    #[must_use]
    pub fn with_residual(self, residual: Option<Rows<'a, T>>) -> Self {
        Self { residual, ..self }
    }

    /// The same, with or without [`relu`](Self::relu).
    #[must_use]
    pub fn with_relu(self, relu: bool) -> Self {
        Self { relu, ..self }
    }
}

/// The bias is not applied here: sums start from it.
impl<T: Float> Finish<T> for Epilogue<'_, T> {
    type Value = T;

    fn is_identity(&self) -> bool {
        self.residual.is_none() && !self.relu
    }

    #[inline(always)]
    fn apply(&self, sums: Option<&[T]>, row: usize, channel: usize, out: &mut [T]) {
        if let Some(sums) = sums {
            out.copy_from_slice(sums);
        }
        if let Some(residual) = self.residual {
            let residual = &residual.data()[row * residual.width() + channel..];
            out.iter_mut().zip(residual).for_each(|(out, value)| *out += *value);
        }
        if self.relu {
            out.iter_mut().for_each(|out| *out = if *out < T::ZERO { T::ZERO } else { *out });
        }
    }
}
