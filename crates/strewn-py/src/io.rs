//! Point-cloud files.

use std::path::{Path, PathBuf};

use numpy::{PyArray1, PyReadonlyArray1};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::{PyBytes, PyList, PyString};
use strewn::DType;
use strewn_io::{Attribute, Cloud, Metadata, ReadOptions, Report, WriteOptions, printable};

use crate::errors::{Raise, parse};
use crate::threads::run;

crate::exports::exports!(read_cloud, write_cloud);

/// What stands for the dtype of a column of strings.
const TEXT: &str = "text";

/// A name, a dtype, a width, and the storage of the values.
type Column<Storage> = (String, String, usize, Storage);
type Array<'py, T> = Bound<'py, PyArray1<T>>;
/// The positions, point after point, the other columns, the metadata, and the warnings.
type Parts<'py> = (Array<'py, f64>, Vec<Column<Bound<'py, PyAny>>>, Metadata, Vec<String>);

#[derive(FromPyObject)]
enum Values<'py> {
    Packed(PyReadonlyArray1<'py, u8>),
    Strings(Vec<PyBackedBytes>),
}

/// Bytes that are not UTF-8 become the lone surrogates that encode to them again.
fn decode<'py>(py: Python<'py>, bytes: &[u8]) -> PyResult<Bound<'py, PyString>> {
    PyString::from_encoded_object(&PyBytes::new(py, bytes), None, Some(c"surrogateescape"))
}

/// How files are read.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(crate) struct Reading {
    format: Option<String>,
    delimiter: Option<char>,
    decimal: Option<char>,
    columns: Option<Vec<String>>,
    skip: usize,
}

impl Reading {
    pub(crate) fn options(self) -> PyResult<ReadOptions> {
        let mut options = ReadOptions::default();
        options.format = parse(self.format.as_deref())?;
        options.delimiter = self.delimiter;
        options.decimal = self.decimal;
        options.columns = self.columns;
        options.skip = self.skip;
        Ok(options)
    }
}

fn about(path: &Path, report: &Report) -> Vec<String> {
    let path = printable(path.display());
    report.warnings().iter().map(|warning| format!("{path}: {warning}")).collect()
}

#[pyfunction]
fn read_cloud<'py>(py: Python<'py>, path: PathBuf, reading: Reading) -> PyResult<Parts<'py>> {
    let options = reading.options()?;
    let cloud = run(py, |exec| strewn_io::read(&path, &options, exec))?;
    let warnings = about(&path, &cloud.report());
    let (positions, attributes, metadata) = cloud.into_parts();
    let columns = attributes.into_iter().map(|attribute| {
        let dtype = if attribute.is_text() { TEXT } else { attribute.dtype().name() };
        let name = attribute.name().to_owned();
        let width = attribute.width();
        let values = if attribute.is_text() {
            let strings = attribute.strings().map(|string| decode(py, string));
            PyList::new(py, strings.collect::<PyResult<Vec<_>>>()?)?.into_any()
        } else {
            PyArray1::from_vec(py, attribute.into_words()).into_any()
        };
        Ok((name, dtype.to_owned(), width, values))
    });
    let columns = columns.collect::<PyResult<_>>()?;
    Ok((PyArray1::from_vec(py, positions.into_flattened()), columns, metadata, warnings))
}

#[pyfunction]
#[allow(clippy::too_many_arguments)]
fn write_cloud(
    path: PathBuf,
    positions: PyReadonlyArray1<'_, f64>,
    columns: Vec<Column<Values<'_>>>,
    metadata: Metadata,
    format: Option<&str>,
    encoding: Option<&str>,
    raw_values: bool,
    point_format: Option<u8>,
) -> PyResult<Vec<String>> {
    let mut options = WriteOptions::default();
    options.format = parse(format)?;
    options.encoding = parse(encoding)?;
    options.raw_values = raw_values;
    options.point_format = point_format;
    let points: &[[f64; 3]] = bytemuck::try_cast_slice(positions.as_slice()?)
        .map_err(|_| PyValueError::new_err("positions must have three values for each point"))?;
    let mut cloud = Cloud::new(points);
    cloud.metadata = metadata;
    for (name, dtype, width, values) in &columns {
        let is_text = dtype == TEXT;
        let known = DType::ALL.into_iter().find(|known| known.name() == dtype);
        let known = known.or(is_text.then_some(DType::U8)).ok_or_else(|| {
            let name = printable(name);
            PyTypeError::new_err(format!("'{name}' is of {dtype}, not of real numbers or strings"))
        })?;
        let column = match values {
            Values::Packed(bytes) => Attribute::from_bytes(name, known, *width, bytes.as_slice()?),
            Values::Strings(strings) => Attribute::from_strings(name, strings),
        };
        let column = if is_text { column.map(Attribute::into_text) } else { column };
        column.and_then(|column| cloud.set_attribute(column)).map_err(Raise::raise)?;
    }
    let report = run(positions.py(), |exec| strewn_io::write(&path, &cloud, &options, exec))?;
    Ok(about(&path, &report))
}
