//! Gives the points of classified files their heights above the terrain.
//!
//! This follows labelling, since a stage would have to label a buffer as wide as the widest roof.

use std::collections::BTreeMap;
use std::path::PathBuf;

use bytemuck::{Pod, Zeroable};
use strewn::exec::{Executor, try_map};
use strewn_io::{Attribute, WriteOptions};

use super::buckets::{Buckets, Key};
use super::files::{Files, GAP, Selection, meet};
use super::samples::{Samples, key_of, square};
use super::tin::{Position, Tin};
use crate::error::{Result, ensure};
use crate::inputs::{Options, Source, column};
use crate::observer::{Observer, Phase};
use crate::points::{floor, is_finite};

/// The attribute's name, as PDAL has it.
const HEIGHT: &str = "HeightAboveGround";
/// Squares are worked out in blocks of this many a side, which share their files.
const BLOCK: i64 = 4;

/// A point that is not ground, with the number of its part and its row in that.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Query {
    position: Position,
    part: u32,
    row: u32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Answer {
    part: u32,
    row: u32,
    metres: f32,
}

/// Classified files whose terrain may run across their edges.
pub struct Heights<'a> {
    files: Files<'a>,
}

impl<'a> Heights<'a> {
    /// Reads the headers, but not those of the files whose numbers are `absent`. The `ground` has
    /// these classes in `attribute`, or else in `classification`.
    ///
    /// # Errors
    /// If a file cannot be read.
    pub fn new(
        paths: &[PathBuf],
        absent: &[usize],
        attribute: Option<&str>,
        ground: &[u16],
        options: &Options,
        observer: &'a dyn Observer,
        exec: &dyn Executor,
    ) -> Result<Self> {
        let selection = Selection::of_ground(options, attribute, ground);
        Ok(Self { files: Files::open(paths, absent, selection, observer, exec)? })
    }

    /// The other files that are near enough to shape its terrain, and whether their boxes meet.
    pub(crate) fn near(&self, file: usize) -> Vec<(usize, bool)> {
        let Some(area) = self.files.headers[file].area else { return Vec::new() };
        let meets =
            |other: usize| self.files.headers[other].area.is_some_and(|own| meet(own, area));
        let others = self.files.near(area).filter(|&other| other != file);
        others.map(|other| (other, meets(other))).collect()
    }

    /// Puts files in the order in which they share most reading.
    pub(crate) fn sort(&self, files: &mut [usize]) {
        self.files.sort_by_place(files);
    }

    /// Replaces a file by one with `HeightAboveGround` in its unit of z, and gives the warnings.
    ///
    /// A height is from the terrain that [`Rasters`](super::Rasters) would make of the `needed`
    /// files, which ascend and include this one. Beyond that terrain it is from the nearest ground
    /// point within 150 m, and else NaN.
    ///
    /// # Errors
    /// If it or a neighbour cannot be read, or it cannot be written. It is then as it was.
    pub fn add(
        &mut self,
        file: usize,
        needed: &[usize],
        exec: &dyn Executor,
    ) -> Result<Vec<String>> {
        self.files.only = Some(needed.to_vec());
        let path = self.files.headers[file].path.clone();
        let options = WriteOptions::default();
        let mut source = self.files.selection.open(&path, exec)?;
        let attribute = &self.files.selection.attribute;
        ensure!(column(&source.schema, attribute).is_some(), "it has no column '{attribute}'");
        source.reader.prepare_rewrite(&path, &options, &[HEIGHT])?;
        source.narrow();
        let can_rewind = source.reader.expect_second_pass()?;
        let answers = self.answer(file, &mut source, exec)?;
        if can_rewind {
            source.reader.rewind();
        } else {
            source = self.files.selection.open(&path, exec)?;
        }

        let unit = self.files.headers[file].scale.0[2].abs();
        let mut writer = strewn_io::create(&path, &options)?;
        let mut unknown = 0;
        for number in 0.. {
            let Some(mut part) = source.next(exec)? else { break };
            let level = |position| if is_finite(position) { 0.0 } else { f32::NAN };
            let mut heights = Vec::from_iter(part.positions().iter().map(level));
            for Answer { row, metres, .. } in answers.read([number, 0])? {
                ensure!((row as usize) < heights.len(), "it changed while it was read");
                heights[row as usize] = (f64::from(metres) / unit) as f32;
                unknown += usize::from(metres.is_nan());
            }
            part.set_attribute(Attribute::from_values(HEIGHT, 1, &heights)?)?;
            writer.append(&part, exec)?;
            self.files.observer.report(Phase::Writing, file, 1.0)?;
        }
        let mut warnings = Vec::from_iter(writer.finish(exec)?.warnings());
        warnings.extend((unknown > 0).then(|| {
            format!("{unknown} points are over {GAP} m from any ground, so their height is NaN")
        }));
        Ok(warnings)
    }

    /// The heights of a file's points that are not ground, under the number of their part.
    fn answer(
        &mut self,
        file: usize,
        source: &mut Source,
        exec: &dyn Executor,
    ) -> Result<Buckets<Answer>> {
        let scale = self.files.headers[file].scale;
        let side = self.files.side_of_squares(file, exec)?;
        let mut queries = Buckets::new();
        for number in 0.. {
            let Some(part) = source.next(exec)? else { break };
            let hidden = source.filter.hidden(&part)?;
            let is_ground = self.files.selection.is_ground(&part);
            let rows = part.positions().iter().enumerate();
            let asked = rows.filter(|&(row, at)| is_finite(at) && (hidden[row] || !is_ground(row)));
            let asked = Vec::from_iter(asked.map(|(row, &at)| Query {
                position: scale.apply(at),
                part: number,
                row: row as u32,
            }));
            queries.add(&asked, |query| key_of(&query.position, side))?;
            self.files.observer.report(Phase::Reading, file, source.share_read())?;
        }

        let mut blocks = BTreeMap::<Key, Vec<Key>>::new();
        for key in queries.keys() {
            blocks.entry(key.map(|place| place.div_euclid(BLOCK))).or_default().push(key);
        }
        let mut answers = Buckets::<Answer>::new();
        for (block, keys) in blocks {
            let area = square(block, side * BLOCK as f64);
            let near = self.files.load(area, exec)?;
            let ground = Vec::from_iter(near.iter().map(|own| &own.ground));
            ground.iter().try_for_each(|own| own.prepare(area, GAP, exec))?;
            let squares = try_map(exec, keys.len(), |number| {
                above(&ground, keys[number], side, &queries.read(keys[number])?)
            })?;
            squares
                .iter()
                .try_for_each(|own| answers.add(own, |answer| [answer.part.into(), 0]))?;
            self.files.observer.report(Phase::Labelling, file, 1.0)?;
        }
        Ok(answers)
    }
}

/// The heights of the queries in one square.
fn above(ground: &[&Samples], key: Key, side: f64, queries: &[Query]) -> Result<Vec<Answer>> {
    let mut corners = Vec::new();
    ground.iter().try_for_each(|own| own.add_corners(square(key, side), GAP, &mut corners))?;
    let mut tin = Tin::new(&corners);
    // Back and forth in strips, so that each search starts beside its goal.
    let mut order = Vec::from_iter(0..queries.len());
    order.sort_by_cached_key(|&number| {
        let [x, y] =
            [0, 1].map(|axis| floor(queries[number].position[axis] / side * 128.0) as u8 & 127);
        u16::from_be_bytes([y, if y % 2 == 0 { x } else { !x }])
    });
    let mut answers = vec![Answer::zeroed(); queries.len()];
    for number in order {
        let Query { position: [x, y, z], part, row } = queries[number];
        let terrain = tin.height_at([x, y], GAP).or_else(|| tin.nearest_height([x, y], GAP));
        answers[number] = Answer { part, row, metres: (z - terrain.unwrap_or(f64::NAN)) as f32 };
    }
    Ok(answers)
}
