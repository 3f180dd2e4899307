//! `strewn voxelize`.

mod merge;

use anyhow::{Result, ensure};
use merge::{CHUNK, Voxels};
use strewn::coords::CoordinateMap;
use strewn::exec::{self, Executor};
use strewn::segment::{Keys, Segments};
use strewn::{Rows, memory};
use strewn_io::{Attribute, Cloud, Format};
use strewn_model::features::VoxelGrid;

use crate::arguments::Voxelize;
use crate::report::{Progress, about, print, printable, warn};

pub(crate) fn run(
    Voxelize { file: input, size, output, writing, reading }: &Voxelize,
) -> Result<()> {
    let pool = reading.pool()?;
    strewn_io::check_writable(output)?;
    // `--format` is about inputs, so a message about this extension must not offer it.
    Format::from_path(output)?;
    writing.options().format_for(output)?;
    let cloud = Progress::of("reading", input)
        .during(|_| strewn_io::read(input, &reading.options(), &pool))?;
    cloud.report().warnings().iter().for_each(|warning| warn(input, warning));
    let (thinned, used) = Progress::measured("voxelizing", input)
        .during(|bar| voxelize(&cloud, *size, bar, &pool))
        .map_err(about(input))?;
    let name = printable(output.display());
    let points = cloud.len();
    let voxels = thinned.len();
    ensure!(
        voxels == points || !strewn_io::is_same_file(input, output),
        "{name}: this is the input, and its {points} points would be replaced with {voxels}: write to another file"
    );
    if used < points {
        warn(
            input,
            format_args!("{} points have no finite position, and are left out", points - used),
        );
    }
    drop(cloud);
    let report = Progress::of("writing", output)
        .during(|_| strewn_io::write(output, &thinned, &writing.options(), &pool))?;
    report.warnings().iter().for_each(|warning| warn(output, warning));
    print(format_args!("{name}: {voxels} voxels from {used} points"))
}

/// One point for each voxel, in order of first occurrence, and the number of points that they hold.
fn voxelize(
    cloud: &Cloud<'_>,
    size: f64,
    bar: &Progress,
    exec: &dyn Executor,
) -> Result<(Cloud<'static>, usize)> {
    let (groups, used) = group(cloud, size, exec)?;
    let [offsets, rows, _] = groups.into_parts(exec)?;
    let groups = Segments::from_parts([&offsets, &rows, &rows], cloud.len(), cloud.len(), exec)?;
    let voxels = Voxels::new(cloud, &groups, &rows, exec)?;
    let mut thinned = cloud.derive(voxels.centres());
    for (done, attribute) in cloud.attributes().iter().enumerate() {
        bar.set((done + 2) as f64 / (cloud.attributes().len() + 2) as f64);
        thinned.set_attribute(voxels.merge(attribute, cloud.no_data(attribute.name()))?)?;
    }
    Ok((thinned, used))
}

/// The points that make each voxel, and the number of finite ones. Withheld points count as deleted,
/// so they make only voxels that have no others.
fn group(cloud: &Cloud<'_>, size: f64, exec: &dyn Executor) -> Result<(Segments<'static>, usize)> {
    let positions = cloud.positions();
    let grid = VoxelGrid::new(positions, size)?;
    let mut rows = Vec::new();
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
    let used = rows.len();
    let count = voxels.map.len();
    let mut targets = voxels.inverse;
    drop((cells, voxels.map));
    let withheld =
        cloud.attribute("withheld").filter(|flags| flags.width() == 1 && !flags.is_text());
    if let Some(flags) = withheld.map(Attribute::to_f64).transpose()? {
        let is_withheld = |row: i64| flags[row as usize] > 0.0;
        let mut has_others = vec![false; count];
        for (&row, &voxel) in rows.iter().zip(&targets) {
            has_others[voxel as usize] |= !is_withheld(row);
        }
        let members = rows.into_iter().zip(targets);
        (rows, targets) = members
            .filter(|&(row, voxel)| !is_withheld(row) || !has_others[voxel as usize])
            .unzip();
    }
    let rows = Keys::new(&rows, positions.len(), exec)?;
    let targets = Keys::new(&targets, count, exec)?;
    Ok((Segments::from_edges(&rows, &targets, None, exec)?, used))
}
