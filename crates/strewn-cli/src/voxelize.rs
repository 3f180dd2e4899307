//! `strewn voxelize`.

use std::path::PathBuf;

use anyhow::Result;
use clap::ArgMatches;
use strewn::coords::CoordinateMap;
use strewn::exec::{self, Executor};
use strewn::segment::{self, Keys, Output, Reduction, Segments};
use strewn::{Rows, RowsMut, memory};
use strewn_io::{Attribute, Cloud};
use strewn_model::features::{Column, VoxelGrid};

use crate::arguments::{Settings, required};
use crate::destinations::check_cloud;
use crate::report::{Progress, about, print, printable, warn};

/// Integer attributes that measure something. Any other is a code, which a mean would falsify.
const MEASUREMENTS: [&str; 15] = [
    "intensity",
    "reflectance",
    "reflectivity",
    "amplitude",
    "red",
    "green",
    "blue",
    "alpha",
    "nir",
    "r",
    "g",
    "b",
    "i",
    "scan_angle",
    "scan_angle_rank",
];
/// Floating-point attributes whose names hold one of these are codes too.
const CODES: [&str; 8] = ["class", "label", "semantic", "instance", "return", "ring", "rgb", "_id"];
/// The rows or voxels that one task takes.
const CHUNK: usize = 1 << 12;

pub(crate) fn run(matches: &ArgMatches, settings: &Settings) -> Result<()> {
    let [input, output]: [&PathBuf; 2] = ["FILE", "output"].map(|name| required(matches, name));
    check_cloud(output, settings)?;
    let cloud = Progress::of("reading", input).during(|_| settings.read(input))?;
    let (thinned, used) = Progress::measured("voxelizing", input)
        .during(|bar| voxelize(&cloud, *required(matches, "size"), bar, &settings.pool))
        .map_err(about(input))?;
    if used < cloud.len() {
        warn(
            input,
            format_args!("{} points have no finite position, and are left out", cloud.len() - used),
        );
    }
    drop(cloud);
    Progress::of("writing", output).during(|_| settings.write(output, &thinned))?;
    let (name, voxels) = (printable(output.display()), thinned.len());
    print(format_args!("{name}: {voxels} voxels from {used} points"))
}

/// One point for each voxel, in order of first occurrence, and the number of points that they hold.
fn voxelize(
    cloud: &Cloud<'_>,
    size: f64,
    bar: &Progress,
    exec: &dyn Executor,
) -> Result<(Cloud<'static>, usize)> {
    let [offsets, rows, _] = group(cloud.positions(), size, exec)?.into_parts(exec)?;
    let voxels = Segments::from_parts([&offsets, &rows, &rows], cloud.len(), cloud.len(), exec)?;
    let means = mean(cloud.positions().as_flattened(), 3, &voxels, exec)?;
    let mut thinned = cloud.derive(memory::copied(means.as_chunks().0)?);
    for (done, attribute) in cloud.attributes().iter().enumerate() {
        bar.set((done + 2) as f64 / (cloud.attributes().len() + 2) as f64);
        let (name, dtype, width) = (attribute.name(), attribute.dtype(), attribute.width());
        thinned.set_attribute(if is_measurement(attribute) {
            Attribute::from_f64(
                name,
                dtype,
                width,
                &mean(&attribute.to_f64()?, width, &voxels, exec)?,
            )?
        } else {
            attribute.select(&most_frequent(attribute, &voxels, &rows, exec)?)?
        })?;
    }
    Ok((thinned, rows.len()))
}

fn is_measurement(attribute: &Attribute<'_>) -> bool {
    let name = attribute.name().to_lowercase();
    if attribute.dtype().is_float() {
        return !CODES.iter().any(|word| name.contains(word));
    }
    !attribute.is_text() && MEASUREMENTS.contains(&name.as_str())
}

/// The finite points of each voxel.
fn group(positions: &[[f64; 3]], size: f64, exec: &dyn Executor) -> Result<Segments<'static>> {
    let (grid, mut rows) = (VoxelGrid::new(positions, size)?, Vec::new());
    memory::reserve(&mut rows, positions.len())?;
    let finite = (0i64..).zip(positions).filter(|(_, at)| at.iter().all(|v| v.is_finite()));
    rows.extend(finite.map(|(row, _)| row));
    let mut cells = memory::zeros::<[i32; 4]>(rows.len())?;
    exec::for_each_chunk_mut(exec, &mut cells, CHUNK, |chunk, cells| {
        for (cell, &row) in cells.iter_mut().zip(&rows[chunk * CHUNK..]) {
            cell[1..].copy_from_slice(&grid.voxel(positions[row as usize]));
        }
    });
    let voxels =
        CoordinateMap::insert(Rows::new(cells.as_flattened(), rows.len(), 4)?, &[1; 3], exec)?;
    let targets = Keys::new(&voxels.inverse, voxels.map.len(), exec)?;
    drop((cells, voxels));
    Ok(Segments::from_edges(&Keys::new(&rows, positions.len(), exec)?, &targets, None, exec)?)
}

fn mean(
    values: &[f64],
    width: usize,
    voxels: &Segments<'_>,
    exec: &dyn Executor,
) -> Result<Vec<f64>> {
    let mut means = memory::zero_rows(voxels.groups(), width)?;
    let out = Output::new(RowsMut::new(&mut means, voxels.groups(), width)?);
    segment::reduce(
        Rows::new(values, voxels.source_rows(), width)?,
        voxels,
        Reduction::Mean,
        out,
        exec,
    )?;
    Ok(means)
}

/// For each voxel, a point with its most frequent value. The lowest value wins a tie.
fn most_frequent(
    attribute: &Attribute<'_>,
    voxels: &Segments<'_>,
    rows: &[u32],
    exec: &dyn Executor,
) -> Result<Vec<usize>> {
    let (width, dtype, bytes) = (attribute.width(), attribute.dtype(), attribute.bytes());
    let value = |row: &u32| &bytes[*row as usize * width * dtype.size()..][..width * dtype.size()];
    let number = |row: &u32| Column { name: "", dtype, bytes }.get(*row as usize * width);
    let mut chosen = memory::zeros(voxels.groups())?;
    exec::for_each_chunk_mut(exec, &mut chosen, CHUNK, |chunk, chosen| {
        let mut sorted = Vec::new();
        for (voxel, chosen) in (chunk * CHUNK..).zip(chosen) {
            let members = &rows[voxels.entries(voxel)];
            *chosen = members[0] as usize;
            if members[1..].iter().any(|row| value(row) != value(&members[0])) {
                members.clone_into(&mut sorted);
                sorted.sort_unstable_by(|a, b| {
                    number(b).total_cmp(&number(a)).then_with(|| value(b).cmp(value(a)))
                });
                let runs = sorted.chunk_by(|a, b| value(a) == value(b));
                *chosen = runs.max_by_key(|run| run.len()).map_or(*chosen, |run| run[0] as usize);
            }
        }
    });
    Ok(chosen)
}
