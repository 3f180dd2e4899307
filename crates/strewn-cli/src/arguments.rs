//! What the command takes. The comments on the fields are its help.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::builder::RangedU64ValueParser;
use clap::{Args, Parser, Subcommand};
use strewn::exec::ThreadPool;
use strewn_io::{Encoding, Format, ReadOptions, WriteOptions};
use strewn_model::AIRBORNE;
use strewn_survey::{Options, RasterKind, Units};

/// Inspect, thin, label and score point clouds
#[derive(Parser)]
#[command(name = "strewn", version)]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub(crate) command: Command,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Label airborne LiDAR with the ready model: ground, vegetation, buildings and noise
    #[command(mut_arg("model", |model| {
        model.long("model").hide(true).required(false).default_value(AIRBORNE)
    }))]
    Classify(Segment),
    /// Describe clouds or a model: points, fields, bounds, units, density and classes
    Info(Info),
    /// Keep one averaged point for each voxel, with its most frequent class
    Voxelize(Voxelize),
    /// Label every point with a trained network
    Segment(Segment),
    /// Make a GeoTIFF of the terrain, the surface or the canopy from classified files
    Raster(Raster),
    /// A cluster's task for --height
    #[command(hide = true)]
    AddHeights(AddHeights),
    /// Score a trained network against the classes that files already have
    Evaluate(Evaluate),
    /// Write a model that multiplies in eight bits, calibrated on typical files
    Quantize(Quantize),
    /// Train a network on labelled files (in the Python package's command)
    #[command(
        after_help = "RUN gets model.safetensors, checkpoint.pt, metrics.json and report.html."
    )]
    Train(Train),
}

#[derive(Args)]
pub(crate) struct Info {
    /// A point cloud, a model, a folder of clouds, or @ and a list of files
    #[arg(value_name = "INPUT", required = true)]
    pub(crate) inputs: Vec<PathBuf>,
    /// Print JSON
    #[arg(long)]
    pub(crate) json: bool,
    #[arg(long, value_name = "UNIT", help = UNITS)]
    pub(crate) units: Option<Units>,
    #[command(flatten)]
    pub(crate) reading: Reading,
}

#[derive(Args)]
pub(crate) struct Voxelize {
    /// A LAS, LAZ, PLY, PCD, .bin or text point cloud
    pub(crate) file: PathBuf,
    /// The side of a voxel, in the cloud's units
    #[arg(long, value_parser = positive, allow_negative_numbers = true)]
    pub(crate) size: f64,
    /// The file to write, in the format of its extension
    #[arg(short, long, value_name = "OUT")]
    pub(crate) output: PathBuf,
    #[command(flatten)]
    pub(crate) writing: Writing,
    #[command(flatten)]
    pub(crate) reading: Reading,
}

#[derive(Args)]
pub(crate) struct Segment {
    #[arg(help = MODEL)]
    pub(crate) model: PathBuf,
    /// The file to write, or with several inputs a folder
    #[arg(short, long, value_name = "OUT")]
    pub(crate) output: PathBuf,
    /// Classes that the network sees, but does not change
    #[arg(long, value_name = "CODES", num_args = 1.., value_delimiter = ',')]
    pub(crate) keep_class: Vec<u16>,
    /// The only classes that may change
    #[arg(long, value_name = "CODES", num_args = 1.., value_delimiter = ',')]
    pub(crate) only_class: Option<Vec<u16>>,
    /// Codes that are never written: such a point keeps its class
    #[arg(long, value_name = "CODES", num_args = 1.., value_delimiter = ',')]
    pub(crate) never_class: Vec<u16>,
    /// Also replace the classes that the model does not list, and finer codes of its classes
    #[arg(long)]
    pub(crate) relabel: bool,
    /// Write the codes here, and leave classification alone
    #[arg(long, value_name = "NAME")]
    pub(crate) attribute: Option<String>,
    /// Add each label's softmax as an attribute [default name: confidence]
    #[arg(long, value_name = "NAME", require_equals = true)]
    pub(crate) confidence: Option<Option<String>>,
    /// The metres at which vegetation becomes medium (4) and high (5) [ready model: 0.5,1.5]
    #[arg(long, value_name = "MEDIUM,HIGH", value_parser = two_numbers)]
    pub(crate) vegetation_heights: Option<[f64; 2]>,
    /// Add each point's HeightAboveGround
    #[arg(long)]
    pub(crate) height: bool,
    /// Also write a page with maps, counts, warnings, and the ground's spikes and pits
    #[arg(long, value_name = "OUT.html")]
    pub(crate) report: Option<PathBuf>,
    /// Pass over the inputs whose output this model, these options and these inputs made
    #[arg(long)]
    pub(crate) resume: bool,
    /// Also draw the labels from above
    #[arg(long, value_name = "OUT.png")]
    pub(crate) picture: Option<PathBuf>,
    /// Run a task for each file on this Dask cluster
    #[arg(long, value_name = "ADDRESS", conflicts_with = "picture")]
    pub(crate) scheduler: Option<String>,
    /// A cluster's task: only the input with this number is labelled
    #[arg(long, hide = true)]
    pub(crate) part: Option<usize>,
    #[command(flatten)]
    pub(crate) writing: Writing,
    #[command(flatten)]
    pub(crate) tiling: Tiling,
    #[command(flatten)]
    pub(crate) clouds: Clouds,
}

#[derive(Args)]
pub(crate) struct Raster {
    /// A .tif file for all inputs, or a folder with one for each
    #[arg(short, long, value_name = "OUT")]
    pub(crate) output: PathBuf,
    /// The side of a cell, in the inputs' units
    #[arg(long, value_name = "SIZE", value_parser = positive, allow_negative_numbers = true)]
    pub(crate) cell: f64,
    /// dtm for the terrain, dsm for the highest points, or chm for their height above it
    #[arg(long, default_value = "dtm")]
    pub(crate) kind: RasterKind,
    /// Holes in the points that are wider than this get no data [default: 150 m]
    #[arg(long, value_name = "SIZE", value_parser = positive, allow_negative_numbers = true)]
    pub(crate) gap: Option<f64>,
    /// The classes of the ground [default: 2,8]
    #[arg(long, value_name = "CODES", num_args = 1.., value_delimiter = ',')]
    pub(crate) ground_class: Option<Vec<u16>>,
    /// The attribute that holds the classes [default: classification]
    #[arg(long, value_name = "NAME")]
    pub(crate) attribute: Option<String>,
    /// Run a task for each file on this Dask cluster
    #[arg(long, value_name = "ADDRESS")]
    pub(crate) scheduler: Option<String>,
    /// A cluster's task: only the input with this number gets a raster
    #[arg(long, hide = true)]
    pub(crate) part: Option<usize>,
    #[command(flatten)]
    pub(crate) clouds: Clouds,
}

#[derive(Args)]
pub(crate) struct AddHeights {
    /// The number of the input that gets them, in place. The others lend their ground
    #[arg(long)]
    pub(crate) part: usize,
    #[arg(long)]
    pub(crate) ground_class: Vec<u16>,
    #[arg(long)]
    pub(crate) attribute: Option<String>,
    #[command(flatten)]
    pub(crate) clouds: Clouds,
}

#[derive(Args)]
pub(crate) struct Evaluate {
    #[arg(help = MODEL)]
    pub(crate) model: PathBuf,
    /// Print JSON
    #[arg(long)]
    pub(crate) json: bool,
    /// The attribute that holds the true classes [default: classification]
    #[arg(long, value_name = "NAME")]
    pub(crate) attribute: Option<String>,
    #[command(flatten)]
    pub(crate) tiling: Tiling,
    #[command(flatten)]
    pub(crate) clouds: Clouds,
}

#[derive(Args)]
pub(crate) struct Quantize {
    #[arg(help = MODEL)]
    pub(crate) model: PathBuf,
    /// The new model's file
    #[arg(short, long, value_name = "OUT")]
    pub(crate) output: PathBuf,
    #[command(flatten)]
    pub(crate) clouds: Clouds,
}

#[derive(Args)]
pub(crate) struct Train {
    /// The folder for the results
    #[arg(short, long, value_name = "RUN")]
    pub(crate) output: OsString,
    /// Such as ground=2 vegetation=5,3,4 building=6. A class's first code is the one written;
    /// points of other codes are seen, but not learnt
    #[arg(long, value_name = "NAME=CODES", num_args = 1..)]
    #[arg(required_unless_present_any = ["init", "resume"])]
    pub(crate) classes: Option<Vec<String>>,
    /// The attribute that holds the true classes [default: classification]
    #[arg(long, value_name = "NAME")]
    pub(crate) attribute: Option<String>,
    /// Files to score on [default: areas of the inputs, set aside]
    #[arg(long, value_name = "INPUT", num_args = 1..)]
    pub(crate) validate: Vec<OsString>,
    /// Start from an earlier run's model, or from none [default: airborne]
    #[arg(long, value_name = "MODEL")]
    pub(crate) init: Option<OsString>,
    /// How long to train [default: 1500 from airborne, or else 3000]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    pub(crate) steps: Option<i64>,
    /// The side of a voxel [default: the initial model's, or 0.4]
    #[arg(long, value_name = "METRES", value_parser = positive, allow_negative_numbers = true)]
    pub(crate) voxel_size: Option<f64>,
    /// The network's inputs [default: the initial model's, and any intensity and colours]
    #[arg(long, value_name = "FEATURE", num_args = 1..)]
    pub(crate) features: Option<Vec<String>>,
    /// Go on from RUN's checkpoint, if it has one
    #[arg(long)]
    pub(crate) resume: bool,
    /// Replace the run that RUN holds
    #[arg(long)]
    pub(crate) overwrite: bool,
    /// A PyTorch device, such as cuda [default: cpu]
    #[arg(long)]
    pub(crate) device: Option<String>,
    /// Of the crops and the first weights [default: 0]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    pub(crate) seed: Option<i64>,
    /// Show no progress
    #[arg(long)]
    pub(crate) quiet: bool,
    #[command(flatten)]
    pub(crate) clouds: Clouds,
}

const MODEL: &str = "A .safetensors file from strewn train or strewn.export, or airborne";
const UNITS: &str =
    "metre, foot, us-foot, cm or mm, whatever the files state; or two, for x,y and for z";

// The inputs of a network, and which of their points it sees.
#[derive(Args)]
pub(crate) struct Clouds {
    /// A point cloud, a folder of them, or @ and a list of files
    #[arg(value_name = "INPUT", required = true)]
    pub(crate) inputs: Vec<PathBuf>,
    #[arg(long, value_name = "UNIT", help = UNITS)]
    units: Option<Units>,
    /// Classes that are hidden from the network, and stay as they are
    #[arg(long, value_name = "CODES", num_args = 1.., value_delimiter = ',')]
    pub(crate) ignore_class: Vec<u16>,
    #[command(flatten)]
    pub(crate) reading: Reading,
}

impl Clouds {
    pub(crate) fn options(&self) -> Options {
        let mut options = Options::default();
        options.read = self.reading.options();
        options.units.clone_from(&self.units);
        options.ignore.clone_from(&self.ignore_class);
        options
    }
}

#[derive(Args)]
pub(crate) struct Tiling {
    /// Treat all inputs as one survey, even those that overlap or state no coordinate system
    #[arg(long)]
    seamless: bool,
    /// Label each input alone [default: adjacent tiles in one system lend each other points]
    #[arg(long, conflicts_with = "seamless")]
    separate: bool,
    /// The side of a tile, in the model's units [default: as memory asks]
    #[arg(long, value_name = "SIZE", value_parser = positive, allow_negative_numbers = true)]
    tile: Option<f64>,
}

impl Tiling {
    pub(crate) fn options(&self, clouds: &Clouds) -> Options {
        let mut options = clouds.options();
        options.seamless = self.seamless;
        options.separate = self.separate;
        options.tile = self.tile;
        options
    }
}

#[derive(Args)]
pub(crate) struct Writing {
    /// How PLY or PCD is written: binary, ascii, big_endian or compressed
    #[arg(long, value_name = "NAME")]
    encoding: Option<Encoding>,
    /// Do not rescale colours and scan angles for another format
    #[arg(long)]
    raw_values: bool,
    /// Write LAS 1.4 in this point format: 6, 7 with colours, or 8 with infrared too
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(6..=8))]
    point_format: Option<u8>,
}

impl Writing {
    pub(crate) fn options(&self) -> WriteOptions {
        let mut options = WriteOptions::default();
        options.encoding = self.encoding;
        options.raw_values = self.raw_values;
        options.point_format = self.point_format;
        options
    }
}

const AMBIGUOUS: &str = "For an input that is ambiguous";

// What every subcommand takes.
#[derive(Args)]
pub(crate) struct Reading {
    /// The number of threads [default: OMP_NUM_THREADS, or all cores]
    #[arg(long, value_name = "N", value_parser = thread_counts())]
    pub(crate) threads: Option<usize>,
    #[arg(long, value_name = "NAME", help_heading = AMBIGUOUS)]
    #[arg(help = format!("One of {}", Format::NAMES.join(", ")))]
    format: Option<Format>,
    /// What separates columns of text; 'tab' and 'space' work too
    #[arg(long, value_name = "CHAR", value_parser = character, help_heading = AMBIGUOUS)]
    pub(crate) delimiter: Option<char>,
    /// The decimal mark of text, '.' or ','
    #[arg(long, value_name = "CHAR", value_parser = character, help_heading = AMBIGUOUS)]
    pub(crate) decimal: Option<char>,
    /// The name of each column, as in x,y,z,_,intensity; _ is left out
    #[arg(long, value_name = "NAMES", help_heading = AMBIGUOUS)]
    pub(crate) columns: Option<String>,
    /// The lines to ignore at the top of text
    #[arg(long, value_name = "N", help_heading = AMBIGUOUS)]
    pub(crate) skip: Option<usize>,
}

impl Reading {
    pub(crate) fn options(&self) -> ReadOptions {
        let mut options = ReadOptions::default();
        options.format = self.format;
        options.delimiter = self.delimiter;
        options.decimal = self.decimal;
        options.skip = self.skip.unwrap_or(0);
        options.columns =
            self.columns.as_ref().map(|names| names.split(',').map(String::from).collect());
        options
    }

    pub(crate) fn pool(&self) -> strewn::Result<ThreadPool> {
        ThreadPool::new(self.threads.unwrap_or_else(default_threads))
    }
}

/// The number in `OMP_NUM_THREADS`, or else that of the cores.
pub fn default_threads() -> usize {
    let asked = std::env::var("OMP_NUM_THREADS").ok().and_then(|count| count.trim().parse().ok());
    let cores = || std::thread::available_parallelism().map_or(1, usize::from);
    asked.filter(|&count| count > 0).unwrap_or_else(cores).min(ThreadPool::MAX_THREADS)
}

fn thread_counts() -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(1..=ThreadPool::MAX_THREADS as u64)
}

fn positive(text: &str) -> Result<f64, &'static str> {
    let number = text.parse().ok().filter(|number: &f64| *number > 0.0 && number.is_finite());
    number.ok_or("it must be a positive number")
}

fn two_numbers(text: &str) -> Result<[f64; 2], &'static str> {
    let number = |word: &str| word.trim().parse().ok();
    let numbers = text.split_once(',').and_then(|(a, b)| Some([number(a)?, number(b)?]));
    numbers.ok_or("it must be two numbers, such as 0.5,2")
}

fn character(text: &str) -> Result<char, &'static str> {
    match text {
        "tab" | "\\t" => Ok('\t'),
        "space" => Ok(' '),
        _ => text.parse().map_err(|_| "it must be one character"),
    }
}
