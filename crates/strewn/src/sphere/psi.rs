//! Psi: a basis sampled around longitude zero of each latitude.

use super::Shape;
use crate::Result;
use crate::error::ensure;
use crate::exec::Executor;

/// Which way psi is applied. Its rows are on the grid with fewer longitudes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    /// From psi's columns to its rows.
    Forward,
    /// From psi's rows to its columns.
    Transposed,
}

impl Direction {
    /// Of a layer's input and output, the one on psi's rows and the one on its columns.
    pub(super) fn rows_and_columns<T>(self, input: T, output: T) -> (T, T) {
        match self {
            Self::Forward => (output, input),
            Self::Transposed => (input, output),
        }
    }

    pub(super) fn check(self, input: Shape, output: Shape) -> Result<()> {
        input.check()?;
        output.check()?;
        let (rows, columns) = self.rows_and_columns(input.longitudes, output.longitudes);
        let (fewer, more) = self.rows_and_columns("input", "output");
        ensure!(
            columns.is_multiple_of(rows),
            Argument,
            "the {more} has {columns} longitudes, which is not a multiple of the {fewer}'s {rows}"
        );
        Ok(())
    }
}

/// A sparse tensor of shape (functions, latitudes, points), sorted by those three indices.
#[derive(Debug, Clone, PartialEq)]
pub struct Psi {
    /// Each entry's basis function.
    pub functions: Vec<i64>,
    /// The latitude that the function is centred on.
    pub rows: Vec<i64>,
    /// The point where it is sampled: the latitude times the number of longitudes, plus the longitude.
    pub columns: Vec<i64>,
    /// Its normalised value, times the point's quadrature weight.
    pub values: Vec<f64>,
}

/// The indices of a [`Psi`], or of any tensor like it, in any order.
#[derive(Debug, Clone, Copy)]
#[expect(missing_docs, reason = "each field is that of `Psi`")]
pub struct PsiIndices<'a> {
    pub functions: &'a [i64],
    pub rows: &'a [i64],
    pub columns: &'a [i64],
}

impl Psi {
    /// The three index arrays.
    pub fn indices(&self) -> PsiIndices<'_> {
        PsiIndices { functions: &self.functions, rows: &self.rows, columns: &self.columns }
    }
}

impl PsiIndices<'_> {
    /// Refuses arrays of unequal length, and indices outside a tensor of this shape.
    pub(super) fn check(self, shape: [usize; 3], exec: &dyn Executor) -> Result<()> {
        let arrays =
            [("ker_idx", self.functions), ("row_idx", self.rows), ("col_idx", self.columns)];
        let entries = self.functions.len();
        for ((name, indices), len) in arrays.into_iter().zip(shape) {
            let found = indices.len();
            ensure!(found == entries, Shape, "{name} has {found} entries, but ker_idx {entries}");
            crate::segment::check_indices(name, indices, len, exec)?;
        }
        Ok(())
    }
}
