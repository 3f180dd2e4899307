//! Coordinate maps, regions and kernel maps. They stay in Rust, with what was proved about them.

use numpy::PyArray1;
use pyo3::prelude::*;
use strewn::coords::{self, Insertion, Interpolation};

use crate::arrays::{Array, Indices, indices, with_float};
use crate::errors::Raise;
use crate::threads::run;

crate::exports::exports!(voxelize, quantize, voxel_indices; CoordinateMap, KernelMap, Region);

#[pyclass(frozen, eq, hash, module = "strewn._native")]
#[derive(PartialEq, Eq, Hash)]
struct Region(coords::Region);

#[pymethods]
impl Region {
    #[staticmethod]
    fn cube(size: Vec<i32>, spacing: Vec<i32>) -> PyResult<Self> {
        coords::Region::cube(&size, &spacing).map(Self).map_err(Raise::raise)
    }

    #[staticmethod]
    fn cross(size: Vec<i32>, spacing: Vec<i32>) -> PyResult<Self> {
        coords::Region::cross(&size, &spacing).map(Self).map_err(Raise::raise)
    }

    #[staticmethod]
    fn explicit(steps: Array<'_>, spacing: Vec<i32>) -> PyResult<Self> {
        coords::Region::explicit(steps.rows()?, &spacing).map(Self).map_err(Raise::raise)
    }

    fn mirrored(&self) -> Self {
        Self(self.0.mirrored())
    }

    #[getter]
    fn volume(&self) -> usize {
        self.0.volume()
    }

    /// The offsets, row after row.
    fn offsets<'py>(&self, py: Python<'py>) -> Indices<'py> {
        PyArray1::from_iter(py, self.0.offsets().flatten().copied())
    }
}

#[pyclass(frozen, module = "strewn._native")]
struct CoordinateMap(coords::CoordinateMap);

/// A map, and its unique and inverse rows.
type Inserted<'py> = PyResult<(CoordinateMap, Indices<'py>, Indices<'py>)>;

fn inserted(py: Python<'_>, Insertion { map, unique, inverse }: Insertion) -> Inserted<'_> {
    Ok((CoordinateMap(map), indices(py, unique), indices(py, inverse)))
}

#[pymethods]
impl CoordinateMap {
    #[staticmethod]
    fn insert<'py>(
        py: Python<'py>,
        coordinates: Array<'_>,
        tensor_stride: Vec<i32>,
        keep_rows: bool,
    ) -> Inserted<'py> {
        use coords::CoordinateMap as Map;
        let insert = if keep_rows { Map::insert_keeping_rows } else { Map::insert };
        let coordinates = coordinates.rows()?;
        inserted(py, run(py, |exec| insert(coordinates, &tensor_stride, exec))?)
    }

    #[staticmethod]
    fn origin<'py>(py: Python<'py>, coordinates: Array<'_>) -> Inserted<'py> {
        let coordinates = coordinates.rows()?;
        inserted(py, run(py, |exec| coords::CoordinateMap::origin(coordinates, exec))?)
    }

    #[staticmethod]
    fn merge<'py>(py: Python<'py>, maps: Vec<Py<Self>>) -> Inserted<'py> {
        let maps: Vec<_> = maps.iter().map(|map| &map.get().0).collect();
        inserted(py, run(py, |exec| coords::CoordinateMap::merge(&maps, exec))?)
    }

    #[staticmethod]
    fn splat_sites(py: Python<'_>, points: Array<'_>) -> PyResult<Self> {
        with_float!(points, T => {
            let points = points.rows::<T>()?;
            run(py, |exec| coords::splat_sites(points, exec)).map(Self)
        })
    }

    fn __len__(&self) -> usize {
        self.0.len()
    }

    /// A copy of the coordinates, row after row.
    fn coordinates<'py>(&self, py: Python<'py>) -> PyResult<Indices<'py>> {
        let copy = strewn::memory::copied(self.0.coordinates().data()).map_err(Raise::raise)?;
        Ok(PyArray1::from_vec(py, copy))
    }

    fn find<'py>(&self, py: Python<'py>, queries: Array<'_>) -> PyResult<Indices<'py>> {
        let queries = queries.rows()?;
        Ok(PyArray1::from_vec(py, run(py, |exec| self.0.find(queries, exec))?))
    }

    fn stride<'py>(&self, py: Python<'py>, stride: Vec<i32>) -> Inserted<'py> {
        inserted(py, run(py, |exec| self.0.stride(&stride, exec))?)
    }

    fn stride_map<'py>(&self, py: Python<'py>, coarse: &Self) -> PyResult<Indices<'py>> {
        Ok(PyArray1::from_vec(py, run(py, |exec| self.0.stride_map(&coarse.0, exec))?))
    }

    fn expand(
        &self,
        py: Python<'_>,
        region: &Region,
        tensor_stride: Vec<i32>,
        transposed: bool,
    ) -> PyResult<Self> {
        use coords::CoordinateMap as Map;
        let expand = if transposed { Map::expand_transposed } else { Map::expand };
        run(py, |exec| expand(&self.0, &region.0, &tensor_stride, exec)).map(Self)
    }

    fn expand_within(
        &self,
        py: Python<'_>,
        region: &Region,
        tensor_stride: Vec<i32>,
        bounds: Vec<i64>,
    ) -> PyResult<Self> {
        let bounds = Vec::from_iter(bounds.into_iter().map(|end| [0, end]));
        run(py, |exec| self.0.expand_within(&region.0, &tensor_stride, &bounds, exec)).map(Self)
    }

    fn prune<'py>(&self, py: Python<'py>, keep: Array<'_>) -> PyResult<(Self, Indices<'py>)> {
        let keep = keep.values()?;
        let (map, kept) = run(py, |exec| self.0.prune(keep, exec))?;
        Ok((Self(map), indices(py, kept)))
    }

    /// Where each point's terms start, and each term's row of this map and its weight.
    fn interpolation<'py>(
        &self,
        py: Python<'py>,
        points: Array<'_>,
    ) -> PyResult<(Indices<'py>, Indices<'py>, Bound<'py, PyAny>)> {
        with_float!(points, T => {
            let points = points.rows::<T>()?;
            let terms = run(py, |exec| Interpolation::new(&self.0, points, exec))?;
            let weights = PyArray1::from_vec(py, terms.weights).into_any();
            Ok((indices(py, terms.offsets), indices(py, terms.rows), weights))
        })
    }
}

#[pyclass(frozen, module = "strewn._native")]
pub(crate) struct KernelMap(pub(crate) coords::KernelMap);

#[pymethods]
impl KernelMap {
    #[staticmethod]
    fn between(
        py: Python<'_>,
        source: &CoordinateMap,
        target: &CoordinateMap,
        region: &Region,
    ) -> PyResult<Self> {
        run(py, |exec| coords::KernelMap::between(&source.0, &target.0, &region.0, exec)).map(Self)
    }

    #[staticmethod]
    fn identity(py: Python<'_>, rows: usize) -> PyResult<Self> {
        run(py, |exec| coords::KernelMap::identity(rows, exec)).map(Self)
    }

    fn transposed(&self, py: Python<'_>) -> PyResult<Self> {
        run(py, |exec| self.0.transposed(exec)).map(Self)
    }

    /// Each pair's offset, source row and target row.
    fn pairs<'py>(&self, py: Python<'py>) -> PyResult<[Indices<'py>; 3]> {
        let pairs = run(py, |exec| self.0.pairs(exec))?;
        Ok([pairs.offsets, pairs.sources, pairs.targets].map(|list| indices(py, list)))
    }

    #[getter]
    fn sources(&self) -> usize {
        self.0.sources()
    }

    #[getter]
    fn targets(&self) -> usize {
        self.0.targets()
    }

    #[getter]
    fn volume(&self) -> usize {
        self.0.volume()
    }

    #[getter]
    fn pair_count(&self) -> usize {
        self.0.pair_count()
    }
}

#[pyfunction]
fn quantize<'py>(py: Python<'py>, points: Array<'_>, stride: Vec<i32>) -> PyResult<Indices<'py>> {
    with_float!(points, T => {
        let points = points.rows::<T>()?;
        Ok(PyArray1::from_vec(py, run(py, |exec| coords::quantize(points, &stride, exec))?))
    })
}

#[pyfunction]
fn voxel_indices<'py>(
    py: Python<'py>,
    points: Array<'_>,
    size: Array<'_>,
) -> PyResult<Indices<'py>> {
    with_float!(points, T => {
        let points = points.rows::<T>()?;
        let size = size.values()?;
        Ok(PyArray1::from_vec(py, run(py, |exec| coords::voxel_indices(points, size, exec))?))
    })
}

/// The voxels' points, cells and counts, and each point's voxel.
#[pyfunction]
fn voxelize<'py>(
    points: Array<'py>,
    origin: Vec<f32>,
    size: Vec<f32>,
    extent: Vec<i32>,
    max_voxels: usize,
    capacity: usize,
) -> PyResult<(Bound<'py, PyArray1<f32>>, [Indices<'py>; 3])> {
    let generator = coords::VoxelGenerator {
        origin: &origin,
        size: &size,
        extent: &extent,
        max_voxels,
        capacity,
    };
    let py = points.py();
    let rows = points.rows()?;
    let made = run(py, |exec| generator.voxelize(rows, exec))?;
    let lists = [made.cells, bytemuck::cast_vec(made.counts), made.voxels];
    Ok((PyArray1::from_vec(py, made.points), lists.map(|list| PyArray1::from_vec(py, list))))
}
