//! What the command takes.

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::builder::{RangedU64ValueParser, StyledStr};
use clap::{Arg, ArgAction, ArgMatches, Command, value_parser};
use strewn::exec::ThreadPool;
use strewn_io::{Cloud, Encoding, Format, ReadOptions, WriteOptions};

pub(crate) fn command() -> Command {
    let path = |name: &'static str, help: &'static str| {
        Arg::new(name).help(help).required(true).value_parser(value_parser!(PathBuf))
    };
    let file = || path("FILE", "A LAS, LAZ, PLY, PCD, .bin or text point cloud");
    let output = |help| path("output", help).short('o').long("output").value_name("OUT");
    let length =
        |name, help| option(name, "SIZE", help).allow_negative_numbers(true).value_parser(positive);
    let encoding = option(
        "encoding",
        "NAME",
        "How PLY or PCD is written: binary, ascii, big_endian or compressed",
    )
    .value_parser(str::parse::<Encoding>);
    let raw = Arg::new("raw-values").long("raw-values").action(ArgAction::SetTrue);
    let raw = raw.help("Do not rescale colours and scan angles for another format");

    let info = Command::new("info")
        .about("Print a cloud's number of points, its fields and its bounds")
        .arg(file())
        .arg(Arg::new("json").long("json").action(ArgAction::SetTrue).help("Print a JSON object"));
    let voxelize = Command::new("voxelize")
        .about("Keep one averaged point for each voxel, with its most frequent class")
        .arg(file())
        .arg(length("size", "The side of a voxel, in the cloud's units").required(true))
        .arg(output("The file to write, in the format of its extension"))
        .args([&encoding, &raw]);
    let segment = Command::new("segment")
        .about("Label every point with a trained network")
        .arg(path("MODEL", "A .safetensors file from strewn.export"))
        .arg(file().num_args(1..))
        .arg(output("The file to write, or with several inputs a folder"))
        .arg(
            path("picture", "Also draw the labels from above")
                .long("picture")
                .value_name("OUT.png")
                .required(false),
        )
        .arg(length("tile", "The side of a tile, in the cloud's units [default: as memory asks]"))
        .args([&encoding, &raw]);
    Command::new("strewn")
        .about("Inspect, thin and label point clouds")
        .version(env!("CARGO_PKG_VERSION"))
        .subcommand_required(true)
        .arg_required_else_help(true)
        .subcommands([info, voxelize, segment].map(with_shared_options))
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

    pub(crate) fn write(&self, path: &Path, cloud: &Cloud<'_>) -> Result<()> {
        Ok(strewn_io::write(path, cloud, &self.write, &self.pool)?)
    }
}
