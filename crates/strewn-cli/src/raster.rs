//! `strewn raster`.

use std::ffi::OsString;
use std::path::{PathBuf, absolute};

use anyhow::{Result, ensure};
use clap::ArgMatches;
use strewn_survey::{Inputs, RasterOptions, Rasters};

use crate::arguments::Raster;
use crate::cluster::{self, Cluster};
use crate::report::{print, printable};
use crate::watcher::Watcher;

/// Gives the number of a cluster's tasks that failed. `matches` are the same arguments, for those.
pub(crate) fn run(
    arguments: &Raster,
    matches: &ArgMatches,
    cluster: Option<&mut dyn Cluster>,
) -> Result<usize> {
    let pool = arguments.clouds.reading.pool()?;
    let inputs = Inputs::find(&arguments.clouds.inputs)?;
    let mut options = RasterOptions::default();
    options.output.clone_from(&arguments.output);
    options.cell = arguments.cell;
    options.kind = arguments.kind;
    options.gap = arguments.gap;
    options.ground.clone_from(&arguments.ground_class);
    options.attribute.clone_from(&arguments.attribute);
    options.part = arguments.part;
    let cluster = cluster::connect(cluster, arguments.scheduler.as_deref())?;
    let watcher = Watcher::new(&inputs.files);
    let mut rasters =
        Rasters::new(&inputs, &arguments.clouds.options(), &options, &watcher, &pool)?;

    if let Some(cluster) = cluster {
        ensure!(
            rasters.is_tiled,
            "--scheduler makes a raster for each input, so OUT must be a folder"
        );
        rasters.find_ground(&pool)?;
        let shared = cluster::passed_on::<Raster>(matches);
        let mut commands = Vec::new();
        for (file, output) in rasters.outputs.iter().enumerate() {
            let mut words = cluster::task("raster", &inputs.files, &rasters.needed_by(file), file)?;
            words.extend([OsString::from("--output"), absolute(output)?.into()]);
            commands.push([words, shared.clone()].concat());
        }
        let files: Vec<&PathBuf> = inputs.files.iter().collect();
        return Ok(cluster::run_tasks(cluster, commands, &files, &watcher)?.len());
    }
    let written = rasters.write(&pool)?;
    let outputs = rasters.outputs.clone();
    drop(rasters);
    drop(watcher);
    for (number, grid) in written {
        let path = outputs[number].display();
        print(printable(format_args!("{path}: {} by {} cells", grid.width, grid.height)))?;
    }
    Ok(0)
}
