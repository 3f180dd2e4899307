//! The stage that finds the terrain, describes each point by it, and takes out plain noise.

use std::collections::BTreeMap;
use std::sync::Arc;

use strewn::exec::{self, Executor};
use strewn::memory;
use strewn_model::{Model, Progress, no_progress};

use super::coarse::{self, Chances};
use super::stage::Stage;
use crate::error::Result;
use crate::inputs::Statistics;
use crate::points::{
    Area, HIGH_NOISE, LABEL, LOW_NOISE, Points, collect, enclose, tabulate, update,
};
use crate::terrain::{ATTRIBUTES, CELL, Cells, Noise, Returns, Surface, Window};
use crate::tiles::{Bin, Block, Overview, Tile};

/// The feature that is a point's height above the terrain, in metres.
pub const HEIGHT: &str = "height_above_terrain";
/// Points that span more cells than this are described in several groups.
const GROUP: i64 = 520;
const CHUNK: usize = 1 << 14;

/// Adds the features [`HEIGHT`] and [`ATTRIBUTES`]. Noise gets its [`LABEL`], and is hidden.
///
/// It reads only the overview, so no point needs a buffer.
#[derive(Debug)]
pub struct Terrain<'a> {
    network: &'a Model,
    reach: i64,
    /// Those of the current file.
    chances: Option<Chances>,
}

/// One task's share of the results.
struct Chunk<'a> {
    /// [`ATTRIBUTES`], and then the heights.
    features: Vec<&'a mut [f32]>,
    noise: &'a mut [Option<Noise>],
}

impl<'a> Terrain<'a> {
    /// Takes a model's [terrain network](Model::terrain).
    ///
    /// # Errors
    /// If that is not a network for cells.
    pub fn new(network: &'a Model) -> Result<Self> {
        Ok(Self { network, reach: coarse::reach(network)?, chances: None })
    }
}

impl Stage for Terrain<'_> {
    fn buffer(&self) -> f64 {
        0.0
    }

    fn overview_buffer(&self) -> f64 {
        (Surface::REACH + self.reach + 1) as f64 * CELL
    }

    fn reads(&self) -> Vec<String> {
        Returns::ATTRIBUTES.map(String::from).into()
    }

    fn adds(&self) -> Vec<String> {
        ATTRIBUTES.into_iter().chain([HEIGHT, LABEL]).map(String::from).collect()
    }

    fn begin(&mut self, _: &[String], _: &Statistics) -> Result<()> {
        self.chances = None;
        Ok(())
    }

    fn run(
        &mut self,
        block: &mut Block,
        progress: &mut Progress<'_>,
        exec: &dyn Executor,
    ) -> Result<()> {
        let overviews =
            Vec::from_iter(block.tiles.iter().filter_map(|tile| tile.overview.as_ref()));
        let chances = self.chances.get_or_insert_with(|| {
            // The file, and as much around it as its blocks may reach.
            let own = block.tiles[block.own].overview.as_ref().and_then(|own| own.window);
            let margin = Surface::REACH + (block.buffer / CELL).min(GROUP as f64) as i64 + 1;
            let near = own.unwrap_or(Window::of([0; 2])).grown(margin);
            let parts = overviews.iter().filter_map(|each| each.window?.intersection(near));
            Chances::new(parts.reduce(Window::union).unwrap_or(near))
        });
        let under = |window| surface(window, self.network, chances, &overviews, progress, exec);
        let noise = describe(&mut block.points, under, exec)?;
        update(&mut block.hidden, exec, |row, is_hidden| *is_hidden |= noise[row].is_some());
        let labels = tabulate(noise.len(), exec, |row| match noise[row] {
            Some(Noise::Low) => LOW_NOISE.into(),
            Some(Noise::High) => HIGH_NOISE.into(),
            None => f64::NAN,
        })?;
        block.points.attributes.insert(LABEL.into(), labels);
        Ok(())
    }
}

/// Reads squares of one file with the terrain's features, for training and calibration.
#[derive(Debug)]
pub(crate) struct Squares {
    pub(crate) tile: Tile,
    chances: Option<Chances>,
    /// All of the file, if its terrain is to be kept.
    whole: Option<Window>,
    kept: Option<Arc<Surface>>,
}

impl Squares {
    pub(crate) fn new(tile: Tile) -> Self {
        let chances = tile.overview.as_ref().and_then(|own| own.window).map(Chances::new);
        Self { tile, chances, whole: None, kept: None }
    }

    /// Keeps the whole file's terrain if there is `room` for its cells, and takes them from that.
    /// Otherwise each square's is fitted anew, from hundreds of metres around it.
    pub(crate) fn keeping_terrain(mut self, room: &mut i64) -> Self {
        let cells = |window: Window| window.size().into_iter().fold(1, i64::saturating_mul);
        let window = self.tile.overview.as_ref().and_then(|own| own.window);
        self.whole = window.filter(|&window| cells(window) <= *room);
        *room -= self.whole.map_or(0, cells);
        self
    }

    /// The points in a box, from the bins that `keep` accepts, as the fine network sees them after
    /// this terrain `network`, if any.
    pub(crate) fn within(
        &mut self,
        area: &Area,
        keep: impl Fn(Bin) -> bool,
        network: Option<&Model>,
        exec: &dyn Executor,
    ) -> Result<Points> {
        let mut points = self.tile.bins.within(area, keep, exec)?;
        if let (Some(network), Some(chances)) = (network, &mut self.chances) {
            let overviews = Vec::from_iter(&self.tile.overview);
            let mut fit =
                |window| surface(window, network, chances, &overviews, &mut no_progress, exec);
            if self.kept.is_none() {
                self.kept = self.whole.map(&mut fit).transpose()?;
            }
            let under = |window| self.kept.clone().map_or_else(|| fit(window), Ok);
            let noise = describe(&mut points, under, exec)?;
            if noise.iter().any(Option::is_some) {
                points.retain(&collect(noise.iter().map(Option::is_none))?);
            }
        }
        Ok(points)
    }
}

/// The terrain under a window of these overviews.
fn surface(
    window: Window,
    network: &Model,
    chances: &mut Chances,
    overviews: &[&Overview],
    progress: &mut Progress<'_>,
    exec: &dyn Executor,
) -> Result<Arc<Surface>> {
    let near = window.grown(Surface::REACH);
    let read = |window| {
        let mut records = Vec::new();
        overviews.iter().try_for_each(|overview| overview.read(window, &mut records))?;
        Cells::new(records.iter().map(|record| (record.index, record.cell)), exec).map(Arc::new)
    };
    let wide = near.grown(Cells::FLOOR_REACH);
    let cells = read(wide)?;
    let is_all = overviews.iter().filter_map(|each| each.window).all(|own| wide.union(own) == wide);
    let around = |window| if is_all { Ok(cells.clone()) } else { read(window) };
    let chances = chances.of(&cells.indices(), near, network, &around, progress, exec)?;
    Surface::new(cells, &chances, exec).map(Arc::new)
}

/// Gives points their features from the terrain `under` them, and says which are noise.
fn describe(
    points: &mut Points,
    mut under: impl FnMut(Window) -> Result<Arc<Surface>>,
    exec: &dyn Executor,
) -> Result<Vec<Option<Noise>>> {
    let positions = &points.positions;
    let [numbers, counts] = Returns::ATTRIBUTES.map(|name| points.attributes.get(name));
    let returns = numbers.zip(counts);
    let mut noise = collect(std::iter::repeat_n(None, positions.len()))?;
    let columns = (0..=ATTRIBUTES.len()).map(|_| memory::zeros::<f32>(positions.len()));
    let mut columns: Vec<_> = columns.collect::<Result<_, _>>()?;
    let mut pieces = Vec::from_iter(columns.iter_mut().map(|column| column.chunks_mut(CHUNK)));
    let mut chunks = Vec::from_iter(noise.chunks_mut(CHUNK).map(|noise| Chunk {
        features: pieces.iter_mut().filter_map(Iterator::next).collect(),
        noise,
    }));

    for (window, rows) in groups(positions, exec)? {
        let surface = under(window)?;
        exec::for_each_chunk_mut(exec, &mut chunks, 1, |number, chunk| {
            let Chunk { features, noise } = &mut chunk[0];
            let before = |chunk: usize| rows.partition_point(|&row| (row as usize) < chunk * CHUNK);
            for row in rows[before(number)..before(number + 1)].iter().map(|&row| row as usize) {
                let returns = returns.map(|(number, count)| Returns::new(number[row], count[row]));
                let point = surface.describe(positions[row], returns.unwrap_or_default());
                for (all, value) in features.iter_mut().zip(&point.attributes) {
                    all[row % CHUNK] = *value;
                }
                features[ATTRIBUTES.len()][row % CHUNK] = point.height;
                noise[row % CHUNK] = point.noise;
            }
        });
    }
    let names = ATTRIBUTES.into_iter().chain([HEIGHT]).map(String::from);
    points.features.extend(names.zip(columns));
    Ok(noise)
}

/// The rows in each square of [`GROUP`] cells, with the box around them.
fn groups(positions: &[[f64; 3]], exec: &dyn Executor) -> Result<Vec<(Window, Vec<u32>)>> {
    let cell = |&[x, y, _]: &[f64; 3]| Window::around([[x, y]; 2]);
    let windows = exec::try_map(exec, positions.len().div_ceil(CHUNK), |chunk| {
        let boxes = positions[chunk * CHUNK..].iter().take(CHUNK).map(|&at| [at; 2]);
        let bounds = boxes.reduce(enclose).unwrap_or_default();
        Result::<_>::Ok(Window::around(bounds.map(|[x, y, _]| [x, y])))
    })?;
    let Some(all) = windows.into_iter().reduce(Window::union) else { return Ok(Vec::new()) };
    if all.size().iter().all(|&cells| cells <= GROUP) {
        return Ok(vec![(all, collect(0..positions.len() as u32)?)]);
    }
    let mut groups = BTreeMap::new();
    for (row, own) in (0..).zip(positions.iter().map(cell)) {
        let key = [0, 1].map(|axis| (own.low[axis] - all.low[axis]) / GROUP);
        let (window, rows) = groups.entry(key).or_insert((own, Vec::new()));
        *window = own.union(*window);
        memory::reserve(rows, 1)?;
        rows.push(row);
    }
    Ok(groups.into_values().collect())
}
