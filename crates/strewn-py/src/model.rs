//! Saved models, and the features that they name.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use numpy::PyArray1;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use strewn::{DType, Element, Rows, memory, with_element};
use strewn_io::{Attribute, Metadata};
use strewn_model::features::{self, Cloud, Column, Feature, VoxelGrid};
use strewn_model::{Error, Output, Tensor, Values, Workspace};
use strewn_survey::{Options, label_cloud};

use crate::arrays::{Array, Indices, with_float};
use crate::errors::{Raise, parse};
use crate::signals::run_interruptibly;
use crate::threads::run;

crate::exports::exports!(
    compute_features, encode_model, feature_text, parse_feature, read_model, read_weights, save_model,
    terrain_file, voxel_coordinates; Model
);

type Floats<'py> = Bound<'py, PyArray1<f32>>;
/// An output's values, shape and coordinates.
type Found<'py> = (Floats<'py>, Vec<usize>, Option<Indices<'py>>);
type Columns<'py> = Vec<(String, Array<'py>)>;

#[pyclass(frozen, module = "strewn._native")]
pub(crate) struct Model {
    pub(crate) model: strewn_model::Model,
    workspace: Mutex<Workspace>,
}

#[pymethods]
impl Model {
    #[staticmethod]
    #[pyo3(signature = (path, int16 = None))]
    fn open(py: Python<'_>, path: PathBuf, int16: Option<bool>) -> PyResult<Self> {
        let mut model =
            run(py, |exec| strewn_model::Model::open(&path, exec).map_err(about(&path)))?;
        if let Some(is_allowed) = int16 {
            run(py, |exec| model.allow_int16(is_allowed, exec))?;
        }
        Ok(Self::new(model))
    }

    #[staticmethod]
    fn from_bytes(py: Python<'_>, contents: &[u8]) -> PyResult<Self> {
        run(py, |exec| strewn_model::Model::from_bytes(contents, exec)).map(Self::new)
    }

    /// The dimension, the input's channels, the outputs' names, and the format version.
    fn signature(&self) -> (usize, usize, Vec<String>, u64) {
        let model = &self.model;
        (model.dimension(), model.channels(), model.output_names().to_vec(), model.format_version())
    }

    fn is_quantized(&self) -> bool {
        self.model.is_quantized()
    }

    /// The task as JSON, under the names of `strewn.Model`'s attributes.
    fn task(&self) -> Option<String> {
        let task = self.model.task()?;
        let codes = task.classes.iter().map(|class| (&class.name, Vec::from_iter(class.codes())));
        let described = serde_json::json!({
            "voxel_size": task.voxel_size,
            "features": task.features,
            "codes": Vec::from_iter(codes),
            "unit": task.unit.as_ref().map(|unit| (&unit.name, unit.metres)),
            "vegetation_heights": task.vegetation_heights,
            "density": task.training.as_ref().map(|training| training.density),
            "density_range": task.training.as_ref().map(|training| training.density_range()),
            "ranges": task.training.as_ref().map(|training| &training.ranges),
        });
        Some(described.to_string())
    }

    fn run<'py>(
        &self,
        py: Python<'py>,
        features: Array<'_>,
        coordinates: Array<'_>,
    ) -> PyResult<Vec<Found<'py>>> {
        let features = features.rows()?;
        let outputs = if coordinates.dtype == DType::I32 {
            self.outputs(py, features, coordinates.rows::<i32>()?)?
        } else {
            with_float!(coordinates, T => self.outputs(py, features, coordinates.rows::<T>()?)?)
        };
        let arrays = outputs.into_iter().map(|output| {
            let shape = output.shape().to_vec();
            let (values, sites) = output.into_parts();
            (PyArray1::from_vec(py, values), shape, sites.map(|s| PyArray1::from_vec(py, s)))
        });
        Ok(arrays.collect())
    }

    /// Each point's class code or -1, and the warnings.
    fn segment<'py>(
        &self,
        py: Python<'py>,
        parts: (Array<'_>, Columns<'_>, Metadata),
        tile: Option<f64>,
        hidden: Option<Array<'_>>,
        units: Option<&str>,
    ) -> PyResult<(Indices<'py>, Vec<String>)> {
        let (positions, columns, metadata) = parts;
        let mut cloud = strewn_io::Cloud::new(triples(&positions)?);
        cloud.metadata = metadata;
        for Column { name, dtype, bytes } in borrowed(&columns)? {
            // A cloud keeps these names for its axes, and features take any letter case.
            let is_axis = ["x", "y", "z"].contains(&name);
            let name = if is_axis { name.to_uppercase() } else { name.to_owned() };
            let attribute = Attribute::from_bytes(&name, dtype, 1, bytes);
            attribute.and_then(|attribute| cloud.set_attribute(attribute)).map_err(Raise::raise)?;
        }
        let hidden = mask(hidden)?;
        let mut options = Options::default();
        options.units = parse(units)?;
        options.tile = tile;
        let found = run_interruptibly(py, |progress, exec| {
            label_cloud(&self.model, &cloud, hidden.as_deref(), &options, progress, exec)
        })?;
        Ok((PyArray1::from_vec(py, found.codes), found.warnings))
    }
}

impl Model {
    fn new(model: strewn_model::Model) -> Self {
        Self { model, workspace: Mutex::default() }
    }

    fn outputs<T: Element>(
        &self,
        py: Python<'_>,
        features: Rows<'_, f32>,
        coordinates: Rows<'_, T>,
    ) -> PyResult<Vec<Output>> {
        run_interruptibly(py, |progress, exec| {
            // A thread that finds the model's buffers in use brings its own.
            let mut kept = self.workspace.try_lock();
            let mut own = Workspace::default();
            let workspace = kept.as_deref_mut().unwrap_or(&mut own);
            self.model.run(features, coordinates, workspace, progress, exec)
        })
    }
}

fn about(path: &Path) -> impl Fn(Error) -> strewn_io::Error {
    move |error| {
        let cause = match error {
            Error::Io(cause) => cause.into(),
            Error::Kernel(cause) => cause.into(),
            other => strewn_io::Cause::Format(other.to_string()),
        };
        strewn_io::Error::new(path, cause)
    }
}

fn as_json(feature: &Feature) -> String {
    serde_json::to_string(feature).expect("a feature is only strings and numbers")
}

fn triples<'a>(positions: &'a Array<'_>) -> PyResult<&'a [[f64; 3]]> {
    Ok(positions.values()?.as_chunks().0)
}

fn mask(bytes: Option<Array<'_>>) -> PyResult<Option<Vec<bool>>> {
    bytes.map(|bytes| Ok(bytes.values::<u8>()?.iter().map(|&byte| byte != 0).collect())).transpose()
}

fn borrowed<'a>(columns: &'a Columns<'_>) -> PyResult<Vec<Column<'a>>> {
    let column = |(name, array): &'a (String, Array<'_>)| with_element!(array.dtype, T => Ok(Column::new(name, array.values::<T>()?)));
    columns.iter().map(column).collect()
}

#[pyfunction]
fn encode_model<'py>(
    py: Python<'py>,
    graph: &str,
    task: Option<&str>,
    tensors: BTreeMap<String, Array<'_>>,
) -> PyResult<Bound<'py, PyBytes>> {
    let copies = tensors.into_iter().map(|(name, array)| {
        let values = match array.dtype {
            DType::I32 => memory::copied(array.values()?).map(Values::I32),
            DType::I8 => memory::copied(array.values()?).map(Values::I8),
            _ => memory::copied(array.values()?).map(Values::F32),
        };
        Ok((name, Tensor { shape: array.shape().to_vec(), values: values.map_err(Raise::raise)? }))
    });
    let contents = strewn_model::encode(graph, task, &copies.collect::<PyResult<_>>()?);
    Ok(PyBytes::new(py, &contents.map_err(Raise::raise)?))
}

/// The contents of a model's file, or of the ready model.
#[pyfunction]
fn read_model(py: Python<'_>, path: PathBuf) -> PyResult<Vec<u8>> {
    run(py, |_| strewn_model::read_model(&path).map_err(about(&path)))
}

#[pyfunction]
fn terrain_file(contents: &[u8]) -> PyResult<Option<Vec<u8>>> {
    strewn_model::terrain_file(contents).map_err(Raise::raise)
}

/// Each tensor of weights, flat and with its shape, under the name `LAYER.FIELD`.
#[pyfunction]
fn read_weights<'py>(
    py: Python<'py>,
    contents: &[u8],
) -> PyResult<BTreeMap<String, (Floats<'py>, Vec<usize>)>> {
    let tensors = strewn_model::layer_tensors(contents).map_err(Raise::raise)?;
    let floats = tensors.into_iter().filter_map(|(name, Tensor { shape, values })| match values {
        Values::F32(values) => Some((name, (PyArray1::from_vec(py, values), shape))),
        _ => None,
    });
    Ok(floats.collect())
}

#[pyfunction]
fn save_model(py: Python<'_>, path: PathBuf, contents: &[u8]) -> PyResult<()> {
    run(py, |_| strewn_io::write_atomically(&path, |file| file.write_all(contents)))
}

/// The JSON of the feature that `text` names.
#[pyfunction]
fn parse_feature(text: &str) -> PyResult<String> {
    text.parse().map(|feature| as_json(&feature)).map_err(Error::raise)
}

/// The text form of a feature's JSON.
#[pyfunction]
fn feature_text(feature: &str) -> PyResult<String> {
    serde_json::from_str::<Feature>(feature)
        .map(|feature| feature.to_string())
        .map_err(|cause| PyValueError::new_err(cause.to_string()))
}

/// `features` is a JSON list.
#[pyfunction]
fn compute_features<'py>(
    py: Python<'py>,
    features: &str,
    positions: Array<'_>,
    columns: Columns<'_>,
    hidden: Option<Array<'_>>,
) -> PyResult<Floats<'py>> {
    let features: Vec<Feature> =
        serde_json::from_str(features).map_err(|cause| PyValueError::new_err(cause.to_string()))?;
    let cloud = Cloud { positions: triples(&positions)?, columns: &borrowed(&columns)? };
    let hidden = mask(hidden)?;
    let values = run_interruptibly(py, |progress, exec| {
        features::compute(&features, cloud, hidden.as_deref(), progress, exec)
    })?;
    Ok(PyArray1::from_vec(py, values))
}

#[pyfunction]
fn voxel_coordinates<'py>(
    py: Python<'py>,
    positions: Array<'_>,
    size: f64,
) -> PyResult<Bound<'py, PyArray1<f64>>> {
    let positions = triples(&positions)?;
    let places = run(py, |_| {
        let grid = VoxelGrid::new(positions, size)?;
        let mut places = memory::copied(positions)?;
        places.iter_mut().for_each(|position| *position = grid.place(*position));
        Ok::<_, Error>(places)
    })?;
    Ok(PyArray1::from_vec(py, places.into_flattened()))
}
