//! Points as lines of text: XYZ, PTS and CSV, and the ASCII forms of PLY and PCD.

mod cells;
mod columns;
mod convention;
mod dialect;
mod header;
mod kept;
pub(crate) mod lines;
mod non_data;
pub(crate) mod number;
mod parse;
mod revision;
mod rewrite;
mod row_matching;
mod sheet;
mod spelling;
mod table;
pub(crate) mod typed;
mod write;

use std::io::Write;

use revision::Revision;
use rewrite::Rewriter;
use sheet::Sheet;
use strewn::exec::Executor;
use table::Table;
pub(crate) use write::write_records;

use super::codec::{Codec, Decoder, Encoder};
use super::{las, whole};
use crate::cloud::{Cloud, Metadata};
use crate::error::Result;
use crate::notes;
use crate::options::{Format, ReadOptions, WriteOptions};
use crate::report::Report;
use crate::source::Source;

pub(super) struct Text;

impl Codec for Text {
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
        Sheet::check(&source.head(256)?)?;
        let file = source.read(0..source.len())?;
        let sheet = Sheet::new(&file, options)?;
        let (table, mut cloud) = Table::read(&sheet, options, exec)?;
        if table.has_non_data() {
            cloud.metadata.insert(kept::NON_DATA.into(), Vec::new());
        }
        if format == Format::Xyz {
            notes::keep(table.top, &mut cloud.metadata);
        }
        kept::store(&mut cloud, file, format, options);
        whole::decoder(format, cloud)
    }

    fn create(&self, format: Format, _: &WriteOptions) -> Box<dyn Encoder> {
        whole::encoder(move |file, cloud, report, exec| {
            write_table(file, cloud, format, report, exec)
        })
    }

    fn carried(&self, metadata: &Metadata) -> Vec<String> {
        metadata.get(kept::NON_DATA).map(|_| non_data::DESCRIPTION.to_owned()).into_iter().collect()
    }
}

fn write_table(
    file: &mut dyn Write,
    cloud: &Cloud<'_>,
    format: Format,
    report: &mut Report,
    exec: &dyn Executor,
) -> Result<()> {
    let Some((bytes, options)) = kept::load(cloud) else {
        if format == Format::Xyz {
            file.write_all(las::notes_of(&cloud.metadata).as_comments("#").as_bytes())?;
        }
        return write::write(file, cloud, format, exec);
    };
    let sheet = Sheet::new(bytes, &options)?;
    let (table, read) = Table::read(&sheet, &options, exec)?;
    let revision = Revision::new(&table, &read, cloud, format)?;
    // PTS has a place for an intensity and a colour, which is not after the other columns.
    let is_misplaced = |new: &revision::Revised<'_>| {
        format == Format::Pts && new.source.is_none() && new.column.delimiter == cells::BLANKS
    };
    if options.format == Some(format) && !revision.columns.iter().any(is_misplaced) {
        Rewriter::new(&revision, format, report.is_in_place).write(file, report, exec)
    } else {
        revision.transcribe(file, format, report, exec)
    }
}
