//! Discrete-continuous (DISCO) convolution on the sphere.
//!
//! A filter is a weighted sum of the functions of a [`Basis`] on a small disc. Sampling them on a
//! [`Grid`] gives the sparse tensor [`Psi`], which is stored for longitude zero only, as every other
//! longitude sees the same filter shifted. [`Taps`] lists psi's points by output, in either
//! direction, and a [`Stencil`] is those taps checked and filled with values.
//!
//! | Result | Call |
//! |---|---|
//! | output | [`convolve`] with the layer's stencil |
//! | input gradient | [`convolve`] with the opposite stencil, and each group's weights transposed |
//! | weight gradient | [`weight_gradient`] |
//! | both gradients, sooner | [`convolve_and_weight_gradient`], as for the input gradient |
//!
//! ```
//! use strewn::exec::Serial;
//! use strewn::sphere::*;
//!
//! let shape = Shape { latitudes: 9, longitudes: 16 };
//! let grid = Grid::new(Quadrature::ClenshawCurtis, shape, &Serial)?;
//! let basis = Basis::piecewise_linear(1, 1)?;
//! let normalization = Normalization::Nodal;
//! let direction = Direction::Forward;
//! let filter =
//!     Filter { basis: &basis, cutoff: 0.8, normalization, direction, input: &grid, output: &grid };
//! let psi = filter.sample(&Serial)?;
//! let taps = Taps::new(psi.indices(), basis.size(), shape, shape, direction, &Serial)?;
//! let stencil = Stencil::new(taps.view(), &psi.values, basis.size(), shape, shape, &Serial)?;
//!
//! // The one basis function averages, so it keeps a constant field as it is.
//! let mut out = [0.0f32; 144];
//! let input = Fields::new(&[1.0f32; 144], 1, 1, shape)?;
//! let output = FieldsMut::new(&mut out, 1, 1, shape)?;
//! convolve(input, &[1.0], None, 1, &stencil, output, &Serial)?;
//! assert!(out.iter().all(|value| (value - 1.0).abs() < 1e-6));
//! # Ok::<(), strewn::Error>(())
//! ```

mod basis;
mod convolve;
mod direct;
mod fields;
mod filter;
mod grid;
mod layer;
mod mirror;
mod mix_first;
mod mixer;
mod normalization;
mod pieces;
mod preprocess;
mod product;
mod psi;
mod stencil;
mod steps;
mod taps;
mod weight_gradient;
mod window;

pub use basis::Basis;
pub use convolve::{convolve, convolve_and_weight_gradient};
pub use fields::{Fields, FieldsMut};
pub use filter::Filter;
pub use grid::{Grid, Quadrature, Shape};
pub use normalization::Normalization;
pub use preprocess::preprocess_psi;
pub use psi::{Direction, Psi, PsiIndices};
pub use stencil::Stencil;
pub use taps::Taps;
pub use weight_gradient::weight_gradient;

/// The value with this name, or an error that lists the names.
fn by_name<T: Copy>(what: &str, name: &str, known: &[(&str, T)]) -> crate::Result<T> {
    let found = known.iter().find(|(known, _)| *known == name);
    found.map(|&(_, value)| value).ok_or_else(|| {
        let names: Vec<String> = known.iter().map(|(name, _)| format!("'{name}'")).collect();
        crate::Error::Argument(format!("unknown {what} '{name}': use one of {}", names.join(", ")))
    })
}
