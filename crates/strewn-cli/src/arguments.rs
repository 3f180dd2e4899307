//! What the command takes.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::builder::{RangedU64ValueParser, StyledStr};
use clap::{Arg, ArgAction, ArgMatches, Command, value_parser};
use strewn::exec::ThreadPool;
use strewn_io::{Cloud, Encoding, Format, ReadOptions, WriteOptions};
use strewn_model::{Model, Segmenter, Tiles};
use strewn_survey::{Inputs, Options, Units};

use crate::report::{about, warn};

pub(crate) fn command() -> Command {
    let model = || path("MODEL", "A .safetensors file from strewn train or strewn.export");
    let inputs = |help| path("INPUT", help).num_args(1..);
    let output = |help| path("output", help).short('o').long("output").value_name("OUT");
    let json = || flag("json", "Print JSON");
    let encoding = option(
        "encoding",
        "NAME",
        "How PLY or PCD is written: binary, ascii, big_endian or compressed",
    )
    .value_parser(str::parse::<Encoding>);
    let raw = flag("raw-values", "Do not rescale colours and scan angles for another format");

    let info = Command::new("info")
        .about("Describe clouds or a model: points, fields, bounds, units, density and classes")
        .arg(inputs("A point cloud, a model, a folder of clouds, or @ and a list of files"))
        .args([json(), units()]);
    let voxelize = Command::new("voxelize")
        .about("Keep one averaged point for each voxel, with its most frequent class")
        .arg(path("FILE", "A LAS, LAZ, PLY, PCD, .bin or text point cloud"))
        .arg(length("size", "The side of a voxel, in the cloud's units").required(true))
        .arg(output("The file to write, in the format of its extension"))
        .args([&encoding, &raw]);
    let clouds = "A point cloud, a folder of them, or @ and a list of files";
    let evaluate = Command::new("evaluate")
        .about("Score a trained network against the classes that files already have")
        .args([model(), inputs(clouds), json()])
        .args(network_options());
    let picture = path("picture", "Also draw the labels from above").required(false);
    let confidence = option(
        "confidence",
        "NAME",
        "Add each label's softmax as an attribute [default name: confidence]",
    );
    let segment = Command::new("segment")
        .about("Label every point with a trained network")
        .args([model(), inputs(clouds)])
        .arg(output("The file to write, or with several inputs a folder"))
        .args(network_options())
        .args([
            codes("keep-class", "Classes that the network sees, but does not change"),
            codes("only-class", "The only classes that may change"),
            option("attribute", "NAME", "Write the codes here, and leave classification alone"),
            confidence.num_args(0..=1).require_equals(true),
            flag("resume", "Pass over the inputs whose output is finished"),
            picture.long("picture").value_name("OUT.png"),
            option("scheduler", "ADDRESS", "Run a task for each file on this Dask cluster")
                .conflicts_with("picture"),
            // A task of a cluster: the input with this number is labelled, and the rest is context.
            option("part", "N", "").value_parser(value_parser!(usize)).hide(true),
            encoding,
            raw,
        ]);
    let quantize = Command::new("quantize")
        .about("Write a model that multiplies in eight bits, calibrated on typical files")
        .args([model(), inputs(clouds), output("The new model's file"), units(), ignored()]);
    let rest = Arg::new("rest").num_args(0..).allow_hyphen_values(true).trailing_var_arg(true);
    let train = Command::new("train")
        .about("Train a network on labelled files (in the Python package's command)")
        .disable_help_flag(true)
        .arg(rest.value_parser(value_parser!(OsString)));
    Command::new("strewn")
        .about("Inspect, thin, label and score point clouds")
        .version(env!("CARGO_PKG_VERSION"))
        .subcommand_required(true)
        .arg_required_else_help(true)
        .subcommands([info, voxelize, segment, evaluate, quantize].map(with_shared_options))
        .subcommand(train)
}

/// What decides the labels.
fn network_options() -> [Arg; 4] {
    [
        flag("seamless", "Treat the inputs as one survey, so that labels agree across their edges"),
        units(),
        ignored(),
        length("tile", "The side of a tile, in the model's units [default: as memory asks]"),
    ]
}

fn ignored() -> Arg {
    codes("ignore-class", "Classes that are hidden from the network, and stay as they are")
}

fn units() -> Arg {
    let help =
        "metre, foot, us-foot, cm or mm, whatever the files state; or two, for x,y and for z";
    option("units", "UNIT", help).value_parser(str::parse::<Units>)
}

fn path(name: &'static str, help: &'static str) -> Arg {
    Arg::new(name).help(help).required(true).value_parser(value_parser!(PathBuf))
}

fn flag(name: &'static str, help: &'static str) -> Arg {
    Arg::new(name).long(name).help(help).action(ArgAction::SetTrue)
}

fn length(name: &'static str, help: &'static str) -> Arg {
    option(name, "SIZE", help).allow_negative_numbers(true).value_parser(positive)
}

fn codes(name: &'static str, help: &'static str) -> Arg {
    let several = option(name, "CODES", help).num_args(1..).value_delimiter(',');
    several.action(ArgAction::Append).value_parser(value_parser!(u16))
}

fn option(name: &'static str, value: &'static str, help: impl Into<StyledStr>) -> Arg {
    Arg::new(name).long(name).value_name(value).help(help.into())
}

fn with_shared_options(command: Command) -> Command {
    let counts = RangedU64ValueParser::<usize>::new().range(1..=ThreadPool::MAX_THREADS as u64);
    let formats = format!("One of {}", Format::NAMES.join(", "));
    command
        .arg(
            option("threads", "N", "The number of threads [default: all cores]")
                .value_parser(counts),
        )
        .next_help_heading("For an input that is ambiguous")
        .arg(option("format", "NAME", formats).value_parser(str::parse::<Format>))
        .arg(
            option(
                "delimiter",
                "CHAR",
                "What separates columns of text; 'tab' and 'space' work too",
            )
            .value_parser(mark),
        )
        .arg(option("decimal", "CHAR", "The decimal mark of text, '.' or ','").value_parser(mark))
        .arg(option(
            "columns",
            "NAMES",
            "The name of each column, as in x,y,z,_,intensity; _ is left out",
        ))
        .arg(
            option("skip", "N", "The lines to ignore at the top of text")
                .value_parser(value_parser!(usize)),
        )
}

fn positive(text: &str) -> Result<f64, &'static str> {
    let number = text.parse().ok().filter(|number: &f64| *number > 0.0 && number.is_finite());
    number.ok_or("it must be a positive number")
}

fn mark(text: &str) -> Result<char, &'static str> {
    match text {
        "tab" | "\\t" => Ok('\t'),
        "space" => Ok(' '),
        _ => text.parse().map_err(|_| "it must be one character"),
    }
}

/// The value of an argument that the parser requires.
pub(crate) fn required<'a, T: Clone + Send + Sync + 'static>(
    matches: &'a ArgMatches,
    name: &str,
) -> &'a T {
    matches.get_one(name).expect("the parser requires this argument")
}

/// The class codes that an option lists, if it is given.
pub(crate) fn codes_of(matches: &ArgMatches, name: &str) -> Option<Vec<u16>> {
    matches.get_many(name).map(|codes| codes.copied().collect())
}

pub(crate) fn inputs(matches: &ArgMatches) -> Result<Inputs> {
    let given = matches.get_many::<PathBuf>("INPUT").into_iter().flatten();
    Ok(Inputs::find(&Vec::from_iter(given))?)
}

/// How files are read, and which of their points a network sees.
pub(crate) fn seeing(matches: &ArgMatches, settings: &Settings) -> Options {
    let mut options = Options::default();
    options.read = settings.read.clone();
    options.units = matches.get_one("units").cloned();
    options.ignore = codes_of(matches, "ignore-class").unwrap_or_default();
    options
}

/// The model, once it is known to label clouds, and how it is to see them.
pub(crate) fn network(matches: &ArgMatches, settings: &Settings) -> Result<(Model, Options)> {
    let mut options = seeing(matches, settings);
    options.tiles = matches.get_one("tile").map_or(Tiles::Automatic, |&size| Tiles::Size(size));
    options.seamless = matches.get_flag("seamless");
    let path: &PathBuf = required(matches, "MODEL");
    let model = Model::open(path, &settings.pool).map_err(about(path))?;
    let overlap = Segmenter::new(&model, options.tiles).map_err(about(path))?.overlap();
    if let (Tiles::Size(size), Some(overlap)) = (options.tiles, overlap)
        && size < overlap / 4.0
    {
        let advice = "so larger tiles would be much faster";
        warn(path, format_args!("every tile needs an overlap of {overlap:.1} around it, {advice}"));
    }
    Ok((model, options))
}

/// What every subcommand shares.
pub(crate) struct Settings {
    pub(crate) pool: ThreadPool,
    pub(crate) read: ReadOptions,
    pub(crate) write: WriteOptions,
}

impl Settings {
    pub(crate) fn of(matches: &ArgMatches) -> Result<Self> {
        let cores = || std::thread::available_parallelism().map_or(1, usize::from);
        let threads = matches.get_one("threads").copied().unwrap_or_else(cores);
        let (mut read, mut write) = (ReadOptions::default(), WriteOptions::default());
        read.format = matches.get_one("format").copied();
        read.delimiter = matches.get_one("delimiter").copied();
        read.decimal = matches.get_one("decimal").copied();
        read.skip = matches.get_one("skip").copied().unwrap_or(0);
        let columns = matches.get_one::<String>("columns");
        read.columns = columns.map(|names| names.split(',').map(String::from).collect());
        write.encoding = matches.try_get_one("encoding").ok().flatten().copied();
        write.raw_values = matches!(matches.try_get_one("raw-values"), Ok(Some(true)));
        Ok(Self { pool: ThreadPool::new(threads.min(ThreadPool::MAX_THREADS))?, read, write })
    }

    pub(crate) fn read(&self, path: &Path) -> Result<Cloud<'static>> {
        Ok(strewn_io::read(path, &self.read, &self.pool)?)
    }

    /// The format that `path` would be written in.
    pub(crate) fn output_format(&self, path: &Path) -> Result<Format> {
        // `--format` is about inputs, so a message about this extension must not offer it.
        Format::from_path(path)?;
        Ok(self.write.format_for(path)?)
    }
}
