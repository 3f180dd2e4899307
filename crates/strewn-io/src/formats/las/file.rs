//! The frame of a file that is being written: its head, its chunk table and its tail.

use std::fs::File;
use std::io::{Seek, SeekFrom, Write};

use super::compression::{CODEC, ChunkSize, Codec};
use super::container::Container;
use super::copc::Index;
use super::header::{COMPRESSED, POINT_FORMAT};
use super::statistics::PointStats;
use crate::error::{Result, ensure};

pub(super) struct Frame {
    pub(super) container: Container,
    pub(super) codec: Option<Codec>,
    pub(super) stats: PointStats,
    chunks: Vec<ChunkSize>,
}

impl Frame {
    pub(super) fn new(container: Container) -> Self {
        Self { container, codec: None, stats: PointStats::EMPTY, chunks: Vec::new() }
    }

    /// Writes a head that has its final length. The container's records must not grow after this.
    pub(super) fn start(&mut self, file: &mut File, codec: Option<Codec>) -> Result<()> {
        // The header is finished last, so a pipe would get a file that claims the wrong points.
        ensure!(file.stream_position().is_ok(), "LAS and LAZ cannot be written to a pipe");
        if let Some(codec) = &codec {
            codec.describe(&mut self.container)?;
            let header = &mut self.container.header;
            header.set(POINT_FORMAT, header.point_format() | COMPRESSED);
        } else {
            self.container.remove(|record| record.is(CODEC));
        }
        self.codec = codec;
        Ok(file.write_all(&self.head(0))?)
    }

    /// What comes before the first chunk. In LAZ it ends with the position of the chunk table.
    fn head(&mut self, table: usize) -> Vec<u8> {
        let mut head = self.container.head();
        head.extend(self.codec.iter().flat_map(|_| (table as u64).to_le_bytes()));
        head
    }

    /// Writes the next chunk, of `count` points.
    pub(super) fn push(&mut self, file: &mut File, chunk: &[u8], count: usize) -> Result<()> {
        self.chunks.push(ChunkSize { len: chunk.len(), count });
        Ok(file.write_all(chunk)?)
    }

    /// With an index, the chunks are those of its nodes that have points, in order.
    pub(super) fn finish(mut self, file: &mut File, index: Option<&Index>) -> Result<()> {
        let PointStats { low, high, returns } = &self.stats;
        self.container.header.set_counts(returns)?;
        self.container.header.set_bounds((low <= high).then_some([*low, *high]));

        let points_start = self.head(0).len();
        let points_end = points_start + self.chunks.iter().map(|chunk| chunk.len).sum::<usize>();
        let table = self.codec.as_ref().map(|codec| codec.table(&self.chunks)).transpose()?;
        let table = table.unwrap_or_default();
        if let Some(index) = index {
            index.add_hierarchy(&mut self.container, points_start, &self.chunks);
        }
        let tail = self.container.tail(points_end + table.len());
        if let Some(index) = index {
            index.state_info(&mut self.container, points_end + table.len() + tail.len());
        }
        file.write_all(&table)?;
        file.write_all(&tail)?;
        file.seek(SeekFrom::Start(0))?;
        Ok(file.write_all(&self.head(points_end))?)
    }
}
