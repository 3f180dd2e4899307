//! Gives the points of classified files their heights above the terrain.
//!
//! This follows labelling, since a stage would have to label a buffer as wide as the widest roof.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use strewn::exec::{Executor, try_map};
use strewn_io::{Attribute, WriteOptions};

use super::buckets::{Buckets, Key};
use super::files::{Files, GAP, Selection};
use super::samples::{Samples, key_of, square};
use super::tin::{Position, Tin};
use crate::error::{Result, ensure};
use crate::inputs::{Options, Source};
use crate::observer::{Observer, Phase};
use crate::points::{floor, is_finite};

/// The attribute's name, as PDAL has it.
const HEIGHT: &str = "HeightAboveGround";
/// Squares are worked out in blocks of this many a side, which share their files.
const BLOCK: i64 = 4;

/// A position, the number of its part, and its row in that.
type Query = [f64; 5];
/// The part and the row, and the height.
type Answer = [f64; 3];

/// Classified files that are one survey, whose terrain runs across their edges.
pub struct Heights<'a> {
    files: Files<'a>,
}

impl<'a> Heights<'a> {
    /// Reads the headers. The classes are in `attribute`, or else in `classification`.
    ///
    /// # Errors
    /// If a file cannot be read.
    pub fn new(
        paths: &[PathBuf],
        attribute: Option<&str>,
        options: &Options,
        observer: &'a dyn Observer,
        exec: &dyn Executor,
    ) -> Result<Self> {
        let selection = Selection::of_ground(options, attribute);
        Ok(Self { files: Files::open(paths, selection, GAP, observer, exec)? })
    }

    /// The files, in order and with `file` among them, that give it the heights that all do.
    pub fn needed_by(&self, file: usize) -> Vec<usize> {
        let area = self.files.headers[file].area;
        area.map_or(vec![file], |area| self.files.near(area).collect())
    }

    /// Puts files in the order in which they share most reading.
    pub fn sort(&self, files: &mut [usize]) {
        self.files.sort_by_place(files);
    }

    /// Writes a file to `output`, which may be itself, with the heights in its unit of z.
    ///
    /// A height is from the terrain of `strewn raster`. Beyond that it is from the nearest ground
    /// point within 150 m, and else NaN.
    ///
    /// # Errors
    /// If it or a neighbour cannot be read, or it cannot be written.
    pub fn write(
        &mut self,
        file: usize,
        output: &Path,
        options: &WriteOptions,
        exec: &dyn Executor,
    ) -> Result<()> {
        let path = self.files.headers[file].path.clone();
        let mut source = self.files.selection.open(&path, exec)?;
        source.reader.prepare_rewrite(output, options, &[HEIGHT])?;
        source.narrow();
        let can_rewind = source.reader.expect_second_pass()?;
        let answers = self.answer(file, &mut source, exec).map_err(|error| error.about(&path))?;
        if can_rewind {
            source.reader.rewind();
        } else {
            source = self.files.selection.open(&path, exec)?;
        }

        let unit = self.files.headers[file].scale.0[2].abs();
        let mut writer = strewn_io::create(output, options)?;
        let mut unknown = 0;
        for number in 0.. {
            let Some(mut part) = source.next(exec)? else { break };
            let mut heights = vec![f32::NAN; part.len()];
            for [_, row, height] in answers.read([number, 0])? {
                ensure!(
                    (row as usize) < heights.len(),
                    "{} changed while it was read",
                    path.display()
                );
                heights[row as usize] = (height / unit) as f32;
                unknown += usize::from(height.is_nan());
            }
            part.set_attribute(Attribute::from_values(HEIGHT, 1, &heights)?)?;
            writer.append(&part, exec)?;
        }
        let observer = self.files.observer;
        observer.warn_all(output, writer.finish(exec)?.warnings());
        let note =
            format!("{unknown} points are over {GAP} m from any ground, so their height is NaN");
        observer.warn_all(output, (unknown > 0).then_some(note));
        observer.report(Phase::Writing, file, 1.0)
    }

    /// The heights of a file's points, under the number of their part.
    fn answer(
        &mut self,
        file: usize,
        source: &mut Source,
        exec: &dyn Executor,
    ) -> Result<Buckets<Answer>> {
        let scale = self.files.headers[file].scale;
        let side = self.files.side_of_squares(file, exec)?;
        let mut queries = Buckets::<Query>::new();
        let mut answers = Buckets::<Answer>::new();
        let of_part = |answer: &Answer| [answer[0] as i64, 0];
        for number in 0u32.. {
            let Some(part) = source.next(exec)? else { break };
            let hidden = source.filter.hidden(&part)?;
            let is_ground = self.files.selection.is_ground(&part);
            let mut asked = Vec::new();
            let mut known = Vec::new();
            for (row, position) in part.positions().iter().enumerate().filter(|at| is_finite(at.1))
            {
                let [x, y, z] = scale.apply(*position);
                match is_ground(row) && !hidden[row] {
                    true => known.push([number.into(), row as f64, 0.0]),
                    false => asked.push([x, y, z, number.into(), row as f64]),
                }
            }
            queries.add(&asked, |query| key_of(query, side))?;
            answers.add(&known, of_part)?;
        }

        let mut blocks = BTreeMap::<Key, Vec<Key>>::new();
        for key in queries.keys() {
            blocks.entry(key.map(|place| place.div_euclid(BLOCK))).or_default().push(key);
        }
        for (block, keys) in blocks {
            let area = square(block, side * BLOCK as f64);
            let near = self.files.load(area, exec)?;
            let ground = Vec::from_iter(near.iter().map(|own| &own.ground));
            ground.iter().try_for_each(|own| own.prepare(area, GAP, exec))?;
            let squares = try_map(exec, keys.len(), |number| {
                above(&ground, keys[number], side, queries.read(keys[number])?)
            })?;
            squares.iter().try_for_each(|own| answers.add(own, of_part))?;
        }
        ensure!(
            self.files.has_ground || queries.keys().next().is_none(),
            "it has no ground points, so it can have no heights above them"
        );
        Ok(answers)
    }
}

/// The heights of the queries in one square.
fn above(ground: &[&Samples], key: Key, side: f64, queries: Vec<Query>) -> Result<Vec<Answer>> {
    let mut corners = Vec::<Position>::new();
    ground.iter().try_for_each(|own| own.add_corners(square(key, side), GAP, &mut corners))?;
    let mut tin = Tin::new(&corners);
    // Back and forth in strips, so that each search starts beside its goal.
    let mut order = Vec::from_iter(0..queries.len());
    order.sort_by_cached_key(|&number| {
        let [x, y] = [0, 1].map(|axis| floor(queries[number][axis] / side * 128.0));
        (y, if y % 2 == 0 { x } else { -x })
    });
    let mut answers = Vec::from_iter(queries.iter().map(|query| [query[3], query[4], query[2]]));
    for number in order {
        let place = [queries[number][0], queries[number][1]];
        let terrain = tin.height_at(place, GAP).or_else(|| tin.nearest_height(place, GAP));
        answers[number][2] -= terrain.unwrap_or(f64::NAN);
    }
    Ok(answers)
}
