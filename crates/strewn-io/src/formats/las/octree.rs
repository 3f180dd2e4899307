//! Writes records as COPC, in memory that does not follow their number.
//!
//! A node keeps the first point in each cell of its grid, and passes the others on to its children
//! through temporary files. The crates that write COPC read files of their own, on threads of their
//! own, and either lack point format 8 or bring a network client.

use std::fs::File;
use std::io::{Read, Seek, Write};

use strewn::exec::{Executor, try_map};
use strewn::memory;
use tempfile::SpooledTempFile;

use super::compression::Codec;
use super::copc::{self, Cube, Index, Key, Node};
use super::file::Frame;
use super::header::POINT_LEN;
use crate::error::{Result, in_temporary_file};
use crate::records::Units;

/// A node's grid has this many cells along each axis.
const CELLS: usize = 128;
/// A node with no more points than this keeps them all.
const LEAF_POINTS: usize = 100_000;
/// Cells this deep are smaller than a step of LAS's integers, so what is left coincides.
const MAX_DEPTH: i32 = 26;
const BYTES_IN_MEMORY: usize = 4 << 20;
const STEP_POINTS: usize = 1 << 14;

/// Records that wait in a temporary file, or in memory while they are few.
pub(super) struct Records {
    file: SpooledTempFile,
    record_len: usize,
    count: usize,
}

impl Records {
    pub(super) fn new(record_len: usize) -> Self {
        Self { file: SpooledTempFile::new(BYTES_IN_MEMORY), record_len, count: 0 }
    }

    pub(super) fn push(&mut self, records: &[u8]) -> Result<()> {
        self.count += records.len() / self.record_len;
        self.file.write_all(records).map_err(in_temporary_file)
    }

    fn take(&mut self, count: usize) -> Result<Vec<u8>> {
        let mut records = memory::zero_rows(count, self.record_len)?;
        self.file.read_exact(&mut records)?;
        Ok(records)
    }
}

fn position(record: &[u8], units: &[Units; 3]) -> [f64; 3] {
    [0, 1, 2].map(|axis| units[axis].value(i32::from_le_bytes(record.as_chunks().0[axis]).into()))
}

/// Compresses chunks, several at a time.
struct Chunks<'a> {
    file: &'a mut File,
    frame: &'a mut Frame,
    waiting: Vec<Vec<u8>>,
    exec: &'a dyn Executor,
}

impl Chunks<'_> {
    fn push(&mut self, records: Vec<u8>) -> Result<()> {
        self.waiting.extend((!records.is_empty()).then_some(records));
        if self.waiting.len() >= 2 * self.exec.threads() { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<()> {
        let waiting = std::mem::take(&mut self.waiting);
        let record_len = self.frame.container.header.get(POINT_LEN);
        let codec = self.frame.codec.as_ref().expect("the frame was started with a codec");
        let chunks = try_map(self.exec, waiting.len(), |number| codec.encode(&waiting[number]))?;
        let mut pairs = chunks.iter().zip(&waiting);
        pairs.try_for_each(|(chunk, raw)| self.frame.push(self.file, chunk, raw.len() / record_len))
    }
}

/// Writes the records and finishes the file.
///
/// They keep their order if they still lie in the nodes of their `old` index. Otherwise they get a
/// new one if it `must_be_copc`, and else the file is plain LAZ.
pub(super) fn write(
    file: &mut File,
    mut frame: Frame,
    mut records: Records,
    old: Option<Index>,
    must_be_copc: bool,
    times: [f64; 2],
    exec: &dyn Executor,
) -> Result<()> {
    let units = frame.container.header.units();
    let mut index = None;
    if let Some(old) = old {
        index = still_holds(&old, &mut records, &units)?.then_some(Index { times, ..old });
    }
    records.file.rewind()?;
    let mut codec = Codec::new(&frame.container.header)?;
    if index.is_some() || must_be_copc {
        copc::reserve_info(&mut frame.container);
        codec = codec.with_chunk_size(None);
    }
    let chunk_size = codec.chunk_size();
    let cube = cube_around(frame.stats.low, frame.stats.high, &units);
    frame.start(file, Some(codec))?;

    let mut chunks = Chunks { file, frame: &mut frame, waiting: Vec::new(), exec };
    if let Some(size) = chunk_size {
        for first in (0..records.count).step_by(size) {
            chunks.push(records.take(size.min(records.count - first))?)?;
        }
    } else if let Some(index) = &index {
        index.filled().try_for_each(|node| chunks.push(records.take(node.count)?))?;
    } else {
        let spacing = 2.0 * cube.half / CELLS as f64;
        let index = index.insert(Index { cube, spacing, times, nodes: Vec::new() });
        build(records, &units, index, &mut chunks)?;
    }
    chunks.flush()?;
    frame.finish(file, index.as_ref())
}

fn still_holds(index: &Index, records: &mut Records, units: &[Units; 3]) -> Result<bool> {
    records.file.rewind()?;
    let mut holds = index.filled().map(|node| node.count).sum::<usize>() == records.count;
    for node in index.filled() {
        let (low, side) = index.cube.of_node(node.key);
        let is_inside = |record: &[u8]| {
            let at = position(record, units);
            let slack = |axis: usize| side / 2.0 + units[axis].scale.abs();
            (0..3).all(|axis| (at[axis] - low[axis] - side / 2.0).abs() <= slack(axis))
        };
        holds = holds && records.take(node.count)?.chunks(records.record_len).all(is_inside);
    }
    Ok(holds)
}

/// A cube that starts just below the lowest corner, so that flat land needs one layer of nodes.
fn cube_around(low: [i32; 3], high: [i32; 3], units: &[Units; 3]) -> Cube {
    let corners = if low <= high { [low, high] } else { [[0; 3]; 2] };
    let ends = [0, 1, 2].map(|axis| corners.map(|corner| units[axis].value(corner[axis].into())));
    let step = units.iter().map(|units| units.scale.abs()).fold(0.0, f64::max);
    let half = ends.iter().map(|[a, b]| (a - b).abs() / 2.0).fold(0.0, f64::max) + step;
    Cube { centre: ends.map(|[a, b]| a.min(b) - step / 2.0 + half), half }
}

fn build(
    all: Records,
    units: &[Units; 3],
    index: &mut Index,
    chunks: &mut Chunks<'_>,
) -> Result<()> {
    let mut pending = vec![(Key::default(), all)];
    while let Some((key, mut records)) = pending.pop() {
        records.file.rewind()?;
        let own = if records.count <= LEAF_POINTS || key.depth == MAX_DEPTH {
            records.take(records.count)?
        } else {
            let (own, children) = sample(&mut records, &index.cube, key, units)?;
            for (octant, child) in (0..).zip(children).filter(|(_, child)| child.count > 0) {
                let place = [0, 1, 2].map(|axis| 2 * key.place[axis] + (octant >> axis & 1));
                pending.push((Key { depth: key.depth + 1, place }, child));
            }
            own
        };
        index.nodes.push(Node { key, count: own.len() / records.record_len, start: 0 });
        chunks.push(own)?;
    }
    Ok(())
}

/// A node's own records, and those of each octant.
fn sample(
    records: &mut Records,
    cube: &Cube,
    key: Key,
    units: &[Units; 3],
) -> Result<(Vec<u8>, [Records; 8])> {
    let (low, side) = cube.of_node(key);
    let per_length = CELLS as f64 / side;
    let mut is_taken = memory::zeros::<u8>(CELLS.pow(3))?;
    let mut own = Vec::new();
    let mut children = [(); 8].map(|()| Records::new(records.record_len));
    let mut passed = [const { Vec::new() }; 8];
    for first in (0..records.count).step_by(STEP_POINTS) {
        let step = records.take(STEP_POINTS.min(records.count - first))?;
        for record in step.chunks_exact(records.record_len) {
            let at = position(record, units);
            let cell =
                |axis: usize| (((at[axis] - low[axis]) * per_length) as usize).min(CELLS - 1);
            let [x, y, z] = [0, 1, 2].map(cell);
            if std::mem::replace(&mut is_taken[(z * CELLS + y) * CELLS + x], 1) == 0 {
                own.extend_from_slice(record);
            } else {
                let [x, y, z] = [x, y, z].map(|cell| 2 * cell / CELLS);
                passed[x + 2 * y + 4 * z].extend_from_slice(record);
            }
        }
        for (child, passed) in children.iter_mut().zip(&mut passed) {
            child.push(passed)?;
            passed.clear();
        }
    }
    Ok((own, children))
}
