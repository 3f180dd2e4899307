//! New sets of sites, and rows among them.

use strewn::coords::{CoordinateMap, Insertion, Interpolation, Region};

use super::prelude::*;
use crate::plans::Plans;

const COORDINATES: Input = required("coordinates", INT32);

/// Writes a new map's coordinates, and keeps it for the nodes that read them.
fn write_sites(map: CoordinateMap, plans: &mut Plans, context: &Context) -> Result<()> {
    let rows = map.coordinates();
    context.write(&[rows.rows(), rows.width()], rows.data())?;
    plans.keep(map);
    Ok(())
}

fn write_insertion(new: Insertion, plans: &mut Plans, context: &Context) -> Result<()> {
    write_sites(new.map, plans, context)?;
    context.write_numbers(&new.unique)?;
    context.write_numbers(&new.inverse)
}

fn stride(node: &Node) -> Result<Vec<i32>> {
    let stride = node.integers(c"stride")?;
    let is_valid = !stride.is_empty() && stride.iter().all(|&size| size > 0);
    ensure!(is_valid, "\"stride\" is {stride:?}, but must be positive");
    Ok(stride)
}

pub(super) struct Voxels {
    stride: Vec<i32>,
    planner: Planner,
}

impl Voxels {
    fn cells(
        &self,
        rows: Rows<'_, i32>,
        plans: &mut Plans,
        context: &Context,
    ) -> Result<Insertion> {
        let axes = self.stride.len();
        ensure!(
            rows.width() == axes + 1,
            "the coordinates have {} columns, but need the batch and {axes} axes",
            rows.width()
        );
        if self.stride.iter().all(|&size| size == 1) {
            return CoordinateMap::insert(rows, &self.stride, context);
        }
        // A known map has a stride of its own, by which its coarser ones are counted.
        let fine = plans.sites(rows, context)?;
        let factor =
            |(&size, &own): (&i32, &i32)| (size.checked_rem(own)? == 0).then(|| size / own);
        let factors = self.stride.iter().zip(fine.map.tensor_stride()).map(factor);
        match factors.collect::<Option<Vec<_>>>() {
            Some(factors) => fine.map.stride(&factors, context),
            None => CoordinateMap::insert_keeping_rows(rows, &vec![1; axes], context)?
                .map
                .stride(&self.stride, context),
        }
    }
}

impl Operator for Voxels {
    const NAME: &CStr = c"Voxels";
    const INPUTS: &[Input] = &[COORDINATES];
    const OUTPUTS: &[Type] = &[INT32, INT64, INT64];

    fn new(node: &Node) -> Result<Self> {
        Ok(Self { stride: stride(node)?, planner: Planner::new() })
    }

    fn run(&self, context: &Context) -> Result<()> {
        let rows = context.rows("coordinates")?;
        self.planner
            .with(|plans| write_insertion(self.cells(rows, plans, context)?, plans, context))
    }
}

pub(super) struct Batches(Planner);

impl Operator for Batches {
    const NAME: &CStr = c"Batches";
    const INPUTS: &[Input] = &[COORDINATES];
    const OUTPUTS: &[Type] = &[INT32, INT64, INT64];

    fn new(_: &Node) -> Result<Self> {
        Ok(Self(Planner::new()))
    }

    fn run(&self, context: &Context) -> Result<()> {
        let batches = CoordinateMap::origin(context.rows("coordinates")?, context)?;
        self.0.with(|plans| write_insertion(batches, plans, context))
    }
}

pub(super) struct Find(Planner);

impl Operator for Find {
    const NAME: &CStr = c"Find";
    const INPUTS: &[Input] = &[COORDINATES, required("queries", INT32)];
    const OUTPUTS: &[Type] = &[INT64];

    fn new(_: &Node) -> Result<Self> {
        Ok(Self(Planner::new()))
    }

    fn run(&self, context: &Context) -> Result<()> {
        let sites = self.0.with(|plans| plans.sites(context.rows("coordinates")?, context))?;
        context.write_numbers(&sites.map.find(context.rows("queries")?, context)?)
    }
}

pub(super) struct Expand {
    region: Region,
    stride: Vec<i32>,
    transposed: bool,
    planner: Planner,
}

impl Operator for Expand {
    const NAME: &CStr = c"ExpandSites";
    const INPUTS: &[Input] = &[COORDINATES];
    const OUTPUTS: &[Type] = &[INT32];

    fn new(node: &Node) -> Result<Self> {
        let transposed = node.flag(c"transposed")?;
        Ok(Self {
            region: node.region()?,
            stride: stride(node)?,
            transposed,
            planner: Planner::new(),
        })
    }

    fn run(&self, context: &Context) -> Result<()> {
        let expand =
            if self.transposed { CoordinateMap::expand_transposed } else { CoordinateMap::expand };
        self.planner.with(|plans| {
            let sites = plans.sites(context.rows("coordinates")?, context)?;
            write_sites(expand(&sites.map, &self.region, &self.stride, context)?, plans, context)
        })
    }
}

pub(super) struct ExpandWithin {
    region: Region,
    stride: Vec<i32>,
    start: i64,
    planner: Planner,
}

impl Operator for ExpandWithin {
    const NAME: &CStr = c"ExpandWithin";
    const INPUTS: &[Input] = &[COORDINATES, optional("extent", INT64), optional("overhang", INT64)];
    const OUTPUTS: &[Type] = &[INT32];

    fn new(node: &Node) -> Result<Self> {
        let start = if node.flag(c"signed")? { i64::MIN } else { 0 };
        Ok(Self { region: node.region()?, stride: stride(node)?, start, planner: Planner::new() })
    }

    fn run(&self, context: &Context) -> Result<()> {
        let rows = context.rows::<i32>("coordinates")?;
        let axes = self.stride.len();
        let per_axis = |name| -> Result<Option<&[i64]>> {
            let Some(given) = context.optional::<i64>(name)? else { return Ok(None) };
            ensure!(given.shape == [axes], "{name} has shape {:?}, not [{axes}]", given.shape);
            Ok(Some(given.values))
        };
        let mut bounds = vec![[self.start, i64::MAX]; axes];
        if let Some(extent) = per_axis("extent")? {
            let has_cells = rows.rows() == 0 || extent.iter().all(|&side| side > 0);
            ensure!(has_cells, "the spatial shape would become {extent:?}, which has no cells");
            for (([_, end], side), &size) in bounds.iter_mut().zip(extent).zip(&self.stride) {
                *end = side.saturating_mul(size.into());
            }
        }
        for (([_, end], past), column) in
            bounds.iter_mut().zip(per_axis("overhang")?.unwrap_or(&[])).zip(1..rows.width())
        {
            let last = (0..rows.rows()).map(|row| rows.row(row)[column]).max().unwrap_or(0);
            *end = past.saturating_add(i64::from(last) + 1).min(*end);
        }
        self.planner.with(|plans| {
            let sites = plans.sites(rows, context)?;
            let new = sites.map.expand_within(&self.region, &self.stride, &bounds, context)?;
            write_sites(new, plans, context)
        })
    }
}

/// The terms of a multilinear interpolation.
pub(super) struct Corners {
    stride: Vec<i32>,
}

impl Operator for Corners {
    const NAME: &CStr = c"Corners";
    const INPUTS: &[Input] = &[COORDINATES, required("points", DOUBLE)];
    const OUTPUTS: &[Type] = &[INT64, INT64, DOUBLE];

    fn new(node: &Node) -> Result<Self> {
        Ok(Self { stride: stride(node)? })
    }

    fn run(&self, context: &Context) -> Result<()> {
        let rows = context.rows("coordinates")?;
        let voxels = CoordinateMap::insert_keeping_rows(rows, &self.stride, context)?.map;
        let terms = Interpolation::<f64>::new(&voxels, context.rows("points")?, context)?;
        context.write_numbers(&terms.rows)?;
        let owners = context.output::<i64>(&[terms.rows.len()])?;
        for (point, ends) in (0..).zip(terms.offsets.windows(2)) {
            owners[ends[0] as usize..ends[1] as usize].fill(point);
        }
        context.write(&[terms.weights.len()], &terms.weights)
    }
}
