//! The `.bin` sweeps of KITTI and nuScenes: rows of `f32`, with no header to say how wide.

mod evidence;

use std::io::Write;

use evidence::columns;
use strewn::DType;
use strewn::exec::Executor;

use super::codec::{Codec, Decoder, Encoder};
use super::whole;
use crate::cloud::Metadata;
use crate::error::{Result, ensure, excerpt, malformed};
use crate::numbers::Limits;
use crate::records::{self, Field, Layout, Packer, Values};
use crate::source::Source;
use crate::{Cloud, Format, ReadOptions, WriteOptions};

/// Writing may move a position by this much, which `f32` manages within 16 km of the sensor.
const TOLERANCE: f64 = 0.0005;

pub(crate) fn read(
    source: &Source,
    format: Format,
    options: &ReadOptions,
    exec: &dyn Executor,
) -> Result<Cloud<'static>> {
    let names: Vec<&str> = match (&options.columns, options.format) {
        (Some(names), _) => names.iter().map(|name| name.trim()).collect(),
        (None, Some(_)) => columns(format).to_vec(),
        (None, None) => columns(evidence::confirm(source, format)?).to_vec(),
    };
    records::check_field_count(names.len())?;
    let fields = names.iter().enumerate().filter(|(_, name)| **name != "_");
    let fields = fields.map(|(index, name)| Field::new(name, DType::F32, 1, 4 * index));
    let layout = Layout::of_named(fields.collect(), 4 * names.len(), false)?;
    let len = source.len();
    ensure!(
        len.is_multiple_of(layout.len),
        "its {len} bytes are not whole rows of {} float32 values: it is truncated, or needs the `columns` option",
        names.len()
    );
    let mut cloud = records::read(source, 0..len, len / layout.len, &layout, exec, |_| ())?.0;
    if let ignored @ 1.. = names.iter().filter(|name| **name == "_").count() {
        cloud.omit(format_args!("{ignored} of the columns, by the `columns` option"));
    }
    Ok(cloud)
}

pub(crate) fn write(
    file: &mut dyn Write,
    cloud: &Cloud<'_>,
    format: Format,
    exec: &dyn Executor,
) -> Result<()> {
    let names = columns(format);
    ensure!(!cloud.is_empty(), "the {format} format cannot hold a cloud with no points");
    let lost = cloud
        .attributes()
        .iter()
        .find(|held| !names.contains(&held.name()) || held.width() > 1 || held.is_text());
    if let Some(lost) = lost {
        let names = names.join(", ");
        let lost = excerpt(lost.name());
        return Err(malformed!(
            "the {format} format holds only {names}, and would lose {lost}: use another format"
        ));
    }
    let moves = |value: &&f64| (f64::from(**value as f32) - **value).abs() > TOLERANCE;
    if let Some(value) = cloud.positions().as_flattened().iter().find(moves) {
        return Err(malformed!(
            "the {format} format holds float32, which would round the coordinate {value:?}: use another format"
        ));
    }
    let mut packer = Packer { len: 4 * names.len(), ..Packer::default() };
    for (index, name) in names.iter().enumerate() {
        let values = match cloud.attribute(name) {
            Some(attribute) => Values::of(attribute, 0),
            None if index < 3 => Values::of_axis(cloud.positions(), index),
            None => continue,
        };
        let limits = Limits { rounds: values.first.dtype.is_float(), ..Limits::of(DType::F32) };
        if let Some((_, value)) = values.misfit(limits) {
            return Err(malformed!(
                "the {format} format holds float32, which would round the {name} {value}"
            ));
        }
        packer.fields.push((Field::new(name, DType::F32, 1, 4 * index), values));
    }
    packer.write(file, cloud.len(), exec)
}

pub(super) struct Sweep;

impl Codec for Sweep {
    fn sniff(&self, _: &[u8]) -> bool {
        false
    }

    fn open(
        &self,
        source: Source,
        format: Format,
        options: &ReadOptions,
        exec: &dyn Executor,
    ) -> Result<Box<dyn Decoder>> {
        whole::decoder(format, read(&source, format, options, exec)?)
    }

    fn create(&self, format: Format, _: &WriteOptions) -> Box<dyn Encoder> {
        whole::encoder(move |file, cloud, _, exec| write(file, cloud, format, exec))
    }

    fn carried(&self, _: &Metadata) -> Vec<String> {
        vec![]
    }
}
