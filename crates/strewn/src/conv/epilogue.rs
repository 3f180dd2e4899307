//! How a convolution's sums become its output.

use bytemuck::Pod;

use super::source::as_bytes;
use crate::{Accumulator, Element, Float, Result, Rows};

/// The last step of a convolution whose sums are `S`, on `N` channels of a row at a time.
pub(super) trait Finish<S>: Copy + Sync {
    /// The output's type. If that is `S`, sums may accumulate in the output itself.
    type Value: Pod + Send;
    /// The per-channel constants of `N` channels, which stay in registers.
    type Columns<const N: usize>: Copy;

    /// Whether it leaves the sums as they are.
    fn is_identity(&self) -> bool;
    /// The rows that it adds, as bytes, and the size of a value.
    fn residual(&self) -> Option<(Rows<'_, u8>, usize)>;
    fn columns<const N: usize>(&self, channel: usize) -> Self::Columns<N>;
    fn apply<const N: usize>(
        &self,
        columns: &Self::Columns<N>,
        sums: [S; N],
        row: usize,
        channel: usize,
    ) -> [Self::Value; N];
}

/// The `N` values from `first` on.
#[inline(always)]
pub(super) fn block<T: Copy, const N: usize>(values: &[T], first: usize) -> [T; N] {
    *values[first..].first_chunk().expect("the operands' shapes were checked")
}

/// What is applied to each output row while it is still in cache, in the order of the fields. Each
/// step rounds to `S`, so the result has the bits of the same steps taken one by one.
#[derive(Debug, Clone, Copy)]
pub struct Epilogue<'a, S: Element> {
    /// Added to every row.
    pub bias: Option<&'a [S::Wide]>,
    /// Each channel's mean, scale and shift, for `(value - mean) * scale + shift`.
    pub norm: Option<[&'a [S::Wide]; 3]>,
    /// Added row by row.
    pub residual: Option<Rows<'a, S>>,
    /// Whether negative values then become zero.
    pub relu: bool,
}

impl<S: Element> Default for Epilogue<'_, S> {
    fn default() -> Self {
        Self { bias: None, norm: None, residual: None, relu: false }
    }
}

impl<S: Element> Epilogue<'_, S> {
    pub(super) fn check(&self, rows: usize, channels: usize) -> Result<()> {
        if let Some(residual) = self.residual {
            residual.expect_shape("the residual", rows, channels)?;
        }
        for values in self.norm.into_iter().flatten() {
            Rows::new(values, 1, values.len())?.expect_shape("the norm", 1, channels)?;
        }
        Ok(())
    }
}

/// The bias is not applied here: sums start from it.
impl<S: Element<Wide: Float>> Finish<S::Wide> for Epilogue<'_, S> {
    type Value = S;
    type Columns<const N: usize> = [[S::Wide; N]; 3];

    fn is_identity(&self) -> bool {
        self.norm.is_none() && self.residual.is_none() && !self.relu
    }

    fn residual(&self) -> Option<(Rows<'_, u8>, usize)> {
        self.residual.map(|rows| (as_bytes(rows), size_of::<S>()))
    }

    #[inline(always)]
    fn columns<const N: usize>(&self, channel: usize) -> Self::Columns<N> {
        match self.norm {
            Some([mean, scale, shift]) => {
                [block(mean, channel), block(scale, channel), block(shift, channel)]
            }
            None => [[S::Wide::ZERO; N]; 3],
        }
    }

    #[inline(always)]
    fn apply<const N: usize>(
        &self,
        [mean, scale, shift]: &Self::Columns<N>,
        mut values: [S::Wide; N],
        row: usize,
        channel: usize,
    ) -> [S; N] {
        if self.norm.is_some() {
            for at in 0..N {
                values[at] = (S::narrow(values[at]).widen() - mean[at]) * scale[at] + shift[at];
            }
        }
        if let Some(residual) = self.residual {
            let added: [S; N] = block(residual.data(), row * residual.width() + channel);
            for at in 0..N {
                values[at] = S::narrow(values[at]).widen() + added[at].widen();
            }
        }
        let mut out = [S::zeroed(); N];
        let floor = if self.relu { S::Wide::ZERO } else { S::Wide::BOTTOM };
        for at in 0..N {
            out[at] = S::narrow(if values[at] < floor { floor } else { values[at] });
        }
        out
    }
}
