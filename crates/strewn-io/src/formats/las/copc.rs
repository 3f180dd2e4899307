//! COPC's index: the cube of an octree, and the node that each chunk is.

use super::compression::{Chunk, ChunkSize};
use super::container::Container;
use super::header::unsigned;
use super::vlr::{Kind, Record};
use crate::report::Report;

const INFO: Kind = Kind { user: "copc", id: 1 };
const HIERARCHY: Kind = Kind { user: "copc", id: 1000 };
const INFO_BYTES: usize = 160;
const ENTRY_BYTES: usize = 32;

/// A node's depth, and its place along x, y and z among the nodes of that depth.
#[derive(Clone, Copy, Default)]
pub(super) struct Key {
    pub(super) depth: i32,
    pub(super) place: [i32; 3],
}

pub(super) struct Node {
    pub(super) key: Key,
    pub(super) count: usize,
    /// Where its chunk starts in the file that it was read from.
    pub(super) start: usize,
}

#[derive(Clone, Copy)]
pub(super) struct Cube {
    pub(super) centre: [f64; 3],
    pub(super) half: f64,
}

impl Cube {
    /// The lowest corner of a node, and its side.
    pub(super) fn of_node(&self, key: Key) -> ([f64; 3], f64) {
        let side = 2.0 * self.half * 0.5f64.powi(key.depth);
        let low = |axis: usize| self.centre[axis] - self.half + side * f64::from(key.place[axis]);
        ([0, 1, 2].map(low), side)
    }
}

pub(super) struct Index {
    pub(super) cube: Cube,
    /// The distance between the root's points.
    pub(super) spacing: f64,
    /// The earliest and the latest.
    pub(super) times: [f64; 2],
    /// In the order of their chunks.
    pub(super) nodes: Vec<Node>,
}

impl Index {
    /// The index of a file, if it has one.
    pub(super) fn of(container: &Container) -> Option<Self> {
        let info = container.find(INFO).next()?.get(..INFO_BYTES)?;
        let float = |index: usize| f64::from_le_bytes(info.as_chunks().0[index]);
        let node = |entry: &[u8; ENTRY_BYTES]| {
            let number = |index: usize| i32::from_le_bytes(entry.as_chunks().0[index]);
            let key = Key { depth: number(0), place: [1, 2, 3].map(number) };
            // A count of -1 points to another page, which is in the same record.
            Some(Node { key, count: number(7).try_into().ok()?, start: unsigned(&entry[16..24]) })
        };
        let entries = container.find(HIERARCHY).flat_map(|pages| pages.as_chunks().0);
        let mut nodes: Vec<_> = entries.filter_map(node).collect();
        nodes.sort_by_key(|node| node.start);
        let cube = Cube { centre: [0, 1, 2].map(float), half: float(3) };
        let index = Self { cube, spacing: float(4), times: [7, 8].map(float), nodes };
        (cube.half > 0.0 && !index.nodes.is_empty()).then_some(index)
    }

    pub(super) fn filled(&self) -> impl Iterator<Item = &Node> {
        self.nodes.iter().filter(|node| node.count > 0)
    }

    /// Whether its nodes are exactly these chunks.
    pub(super) fn lists(&self, chunks: &[Chunk]) -> bool {
        let listed = self.filled().map(|node| (node.start, node.count));
        listed.eq(chunks.iter().map(|chunk| (chunk.bytes.start, chunk.count)))
    }

    /// Adds all nodes as one page, which is the last record of the file.
    pub(super) fn add_hierarchy(
        &self,
        container: &mut Container,
        mut start: usize,
        chunks: &[ChunkSize],
    ) {
        let mut chunks = chunks.iter();
        let mut page = Vec::new();
        for Node { key, count, .. } in &self.nodes {
            let len = if *count > 0 { chunks.next().map_or(0, |chunk| chunk.len) } else { 0 };
            page.extend(key.depth.to_le_bytes());
            page.extend(key.place.into_iter().flat_map(i32::to_le_bytes));
            page.extend((if len > 0 { start as u64 } else { 0 }).to_le_bytes());
            page.extend([len, *count].into_iter().flat_map(|size| (size as u32).to_le_bytes()));
            start += len;
        }
        container.replace_extended(HIERARCHY, "COPC hierarchy", page);
    }

    /// Fills the record that [`reserve_info`] made, in a file of `file_len` bytes.
    pub(super) fn state_info(&self, container: &mut Container, file_len: usize) {
        let Cube { centre: [x, y, z], half } = self.cube;
        let page_len = (self.nodes.len() * ENTRY_BYTES) as u64;
        let mut info = [x, y, z, half, self.spacing].map(f64::to_le_bytes).concat();
        info.extend([file_len as u64 - page_len, page_len].map(u64::to_le_bytes).concat());
        info.extend(self.times.map(f64::to_le_bytes).concat());
        info.resize(INFO_BYTES, 0);
        container.replace(INFO, "COPC info", info);
    }
}

/// Takes out the index, which tells of bytes that are not written to the same places again.
pub(super) fn remove_index(container: &mut Container, report: &mut Report) {
    let is_extension = |one: &Record| one.is_copc() && !one.is(INFO) && !one.is(HIERARCHY);
    if container.records().any(is_extension) {
        report.omit("the extensions of its COPC index");
    }
    container.remove(Record::is_copc);
}

/// Readers know COPC by a record that directly follows the header.
pub(super) fn reserve_info(container: &mut Container) {
    container.insert_first(INFO, "COPC info", vec![0; INFO_BYTES]);
}
