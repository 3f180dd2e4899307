//! Pictures for the training report.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use strewn_survey::{Colour, Picture};

use crate::arrays::Array;

crate::exports::exports!(class_colour, draw_points);

#[pyfunction]
fn class_colour(place: usize, name: &str) -> Colour {
    strewn_survey::class_colour(place, name)
}

/// A PNG of finite positions from above, each in the colour with its number.
#[pyfunction]
fn draw_points(
    positions: Array<'_>,
    numbers: Array<'_>,
    colours: Vec<Colour>,
) -> PyResult<Vec<u8>> {
    let numbers = numbers.values::<u16>()?;
    if numbers.iter().any(|&number| usize::from(number) >= colours.len()) {
        return Err(PyValueError::new_err("a point's number has no colour"));
    }
    let positions = positions.values::<f64>()?.as_chunks().0.iter().copied();
    let points = Vec::from_iter(positions.zip(numbers.iter().copied()));
    Ok(Picture::of_points(&points, &colours, 480).png())
}
