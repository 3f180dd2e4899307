//! Attention within windows of varying length, in memory that is linear in the rows.
//!
//! One side of the scores lies along the vector lanes, so the softmax needs no sum across a vector.

mod backward;
mod forward;
mod heads;
mod product;

pub use backward::{Gradients, backward};
pub use forward::forward;
pub use heads::Heads;

use crate::Element;
use crate::error::{Result, ensure};
use crate::segment::Bounds;

/// The rows on the other side that are scored at a time, which keeps the scores in the first-level
/// cache.
const CHUNK: usize = 48;

/// The operands of `softmax(scale * queries @ keys.T) @ values`, taken in each window and head.
#[derive(Debug, Clone, Copy)]
#[allow(missing_docs)]
pub struct Attention<'a, S> {
    pub queries: Heads<'a, S>,
    pub keys: Heads<'a, S>,
    pub values: Heads<'a, S>,
    /// Divides the queries.
    pub windows: &'a Bounds,
    /// Divides the keys and the values, into as many windows.
    pub key_windows: &'a Bounds,
    pub scale: f64,
}

impl<S: Element> Attention<'_, S> {
    fn check(&self) -> Result<()> {
        let [_, heads, width] = self.queries.shape;
        self.queries.expect_shape("the queries", [self.windows.rows(), heads, width])?;
        self.keys.expect_shape("the keys", [self.key_windows.rows(), heads, width])?;
        self.values
            .expect_shape("the values", [self.key_windows.rows(), heads, self.values.shape[2]])?;
        let own = self.windows.parts();
        let other = self.key_windows.parts();
        ensure!(own == other, Shape, "the queries are in {own} windows, but the keys in {other}");
        Ok(())
    }

    fn output_shape(&self) -> [usize; 3] {
        [self.queries.shape[0], self.queries.shape[1], self.values.shape[2]]
    }

    /// What makes scores logarithms to base two.
    fn binary_scale(&self) -> f64 {
        self.scale * std::f64::consts::LOG2_E
    }
}

fn check_len(name: &str, len: usize, shape: [usize; 3]) -> Result<()> {
    let needed = shape.into_iter().try_fold(1usize, usize::checked_mul);
    ensure!(Some(len) == needed, Shape, "{name} has {len} values, but needs shape {shape:?}");
    Ok(())
}
