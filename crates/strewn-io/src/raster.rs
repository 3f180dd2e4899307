//! Writes heights on a grid as a tiled, compressed GeoTIFF with overviews.

use std::fs::File;
use std::io::Write;
use std::ops::Range;
use std::path::Path;

use flate2::write::ZlibEncoder;
use strewn::exec::{Executor, try_map};
use tiff::TiffError;
use tiff::encoder::{DirectoryEncoder, TiffEncoder, TiffKind, TiffKindBig, TiffKindStandard};
use tiff::tags::Tag;

use crate::error::{Cause, Error, malformed};
use crate::output::Output;
use crate::system::CoordinateSystem;

/// What the file holds for a cell that is NaN.
pub const NO_DATA: f32 = -9999.0;
/// The side of a tile, in cells.
const TILE: usize = 256;
/// Heights are asked for in squares of 2 to this power tiles a side.
const WINDOW_LEVEL: usize = 2;

/// Square cells, in rows from north to south.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct RasterGrid {
    /// The x of its western edge.
    pub west: f64,
    /// The y of its northern edge.
    pub north: f64,
    /// The side of a cell.
    pub cell: f64,
    /// The cells in a row.
    pub width: usize,
    /// The number of rows.
    pub height: usize,
}

/// Gives the heights of some columns and rows, row after row, or none if all are NaN.
pub type Fill<'a, E> = dyn FnMut(Range<usize>, Range<usize>) -> Result<Option<Vec<f32>>, E> + 'a;

/// Writes a raster of float32. `fill` is asked for each cell once, nearby windows one after
/// another, and memory does not follow the raster's size. The file appears when it is complete.
///
/// # Errors
/// If `fill` fails, or the file cannot be written.
pub fn write_geotiff<E: From<Error>>(
    path: impl AsRef<Path>,
    grid: &RasterGrid,
    system: Option<&CoordinateSystem>,
    fill: &mut Fill<'_, E>,
    exec: &dyn Executor,
) -> Result<(), E> {
    let path = path.as_ref();
    let mut output = Output::create(path).map_err(|cause| Error::new(path, cause.into()))?;
    // With its overviews, a raster that does not compress takes under 6 bytes for each cell.
    let cells =
        grid.width.next_multiple_of(TILE) as u64 * grid.height.next_multiple_of(TILE) as u64;
    let write = if 6 * cells > u32::MAX.into() {
        write::<TiffKindBig, E>
    } else {
        write::<TiffKindStandard, E>
    };
    match write(output.file(), grid, system, fill, exec) {
        Ok(()) => Ok(output.publish().map_err(|cause| Error::new(path, cause.into()))?),
        Err(Failure::File(cause)) => Err(Error::new(path, cause).into()),
        Err(Failure::Fill(error)) => Err(error),
    }
}

enum Failure<E> {
    File(Cause),
    Fill(E),
}

impl<E> From<TiffError> for Failure<E> {
    fn from(error: TiffError) -> Self {
        Self::File(match error {
            TiffError::IoError(error) => error.into(),
            other => malformed!("{other}"),
        })
    }
}

/// The raster or one of its overviews, and where each of its tiles is.
struct Level {
    width: usize,
    height: usize,
    starts: Vec<u64>,
    lens: Vec<u32>,
}

/// A tile's level, column and row.
#[derive(Clone, Copy)]
struct Place {
    level: usize,
    column: usize,
    row: usize,
}

/// The cells of a tile, or none if all are NaN.
type Tile = Option<Vec<f32>>;

/// Makes each tile from the four below it, so that only a few of each level are held.
struct Pyramid<'a, 'd, 'f, 'w, K: TiffKind, E> {
    directory: DirectoryEncoder<'d, &'w mut File, K>,
    levels: Vec<Level>,
    fill: &'a mut Fill<'f, E>,
    /// The heights that were last asked for, with their columns and rows.
    window: (Range<usize>, Range<usize>, Tile),
    waiting: Vec<(Place, Vec<f32>)>,
    exec: &'a dyn Executor,
}

impl<K: TiffKind, E> Pyramid<'_, '_, '_, '_, K, E> {
    fn make(&mut self, place: Place) -> Result<Tile, Failure<E>> {
        let Place { level, column, row } = place;
        let Level { width, height, .. } = self.levels[0];
        let side = TILE << level;
        if column * side >= width || row * side >= height {
            return Ok(None);
        }
        if level == WINDOW_LEVEL.min(self.levels.len() - 1) {
            self.flush()?;
            let columns = column * side..width.min((column + 1) * side);
            let rows = row * side..height.min((row + 1) * side);
            let heights = (self.fill)(columns.clone(), rows.clone()).map_err(Failure::Fill)?;
            self.window = (columns, rows, heights);
        }
        let mut tile = if level == 0 { self.cut(place) } else { None };
        for quarter in (0..4).filter(|_| level > 0) {
            let column = 2 * column + quarter % 2;
            let row = 2 * row + quarter / 2;
            if let Some(below) = self.make(Place { level: level - 1, column, row })? {
                shrink(&below, quarter, tile.get_or_insert_with(|| vec![f32::NAN; TILE * TILE]));
            }
        }
        self.waiting.extend(tile.clone().map(|tile| (place, tile)));
        Ok(tile)
    }

    fn cut(&self, place: Place) -> Tile {
        let (columns, rows, heights) = &self.window;
        let left = place.column * TILE - columns.start;
        let len = TILE.min(columns.len() - left);
        let lines = heights.as_ref()?.chunks(columns.len()).skip(place.row * TILE - rows.start);
        let mut tile = vec![f32::NAN; TILE * TILE];
        for (to, from) in tile.chunks_mut(TILE).zip(lines) {
            to[..len].copy_from_slice(&from[left..][..len]);
        }
        Some(tile)
    }

    fn flush(&mut self) -> Result<(), Failure<E>> {
        let waiting = std::mem::take(&mut self.waiting);
        let coded = try_map(self.exec, waiting.len(), |number| compress(&waiting[number].1))?;
        for ((place, _), bytes) in waiting.iter().zip(coded) {
            let level = &mut self.levels[place.level];
            let number = place.row * level.width.div_ceil(TILE) + place.column;
            level.starts[number] = self.directory.write_data(&bytes[..])?;
            level.lens[number] = bytes.len() as u32;
        }
        Ok(())
    }
}

/// Fills a quarter of `above` with the means of the cells that have a height.
fn shrink(below: &[f32], quarter: usize, above: &mut [f32]) {
    const HALF: usize = TILE / 2;
    for (row, pair) in below.chunks(2 * TILE).enumerate() {
        let line = &mut above[(quarter / 2 * HALF + row) * TILE + quarter % 2 * HALF..][..HALF];
        for (column, mean) in line.iter_mut().enumerate() {
            let four = [0, 1, TILE, TILE + 1].map(|offset| pair[2 * column + offset]);
            let known = four.iter().filter(|height| !height.is_nan());
            *mean = known.clone().sum::<f32>() / known.count() as f32;
        }
    }
}

/// Deflate, after TIFF's predictor for floats: each row's bytes by rank, and then their differences.
fn compress(tile: &[f32]) -> Result<Vec<u8>, TiffError> {
    let mut encoder = ZlibEncoder::new(Vec::new(), flate2::Compression::new(3));
    let mut bytes = [0u8; 4 * TILE];
    for row in tile.chunks(TILE) {
        for (column, &height) in row.iter().enumerate() {
            let stored = if height.is_nan() { NO_DATA } else { height }.to_be_bytes();
            (0..4).for_each(|rank| bytes[rank * TILE + column] = stored[rank]);
        }
        (1..bytes.len()).rev().for_each(|at| bytes[at] = bytes[at].wrapping_sub(bytes[at - 1]));
        encoder.write_all(&bytes)?;
    }
    Ok(encoder.finish()?)
}

fn write<K: TiffKind, E>(
    file: &mut File,
    grid: &RasterGrid,
    system: Option<&CoordinateSystem>,
    fill: &mut Fill<'_, E>,
    exec: &dyn Executor,
) -> Result<(), Failure<E>> {
    let mut encoder = TiffEncoder::<_, K>::new_generic(file)?;
    let mut directory = encoder.image_directory()?;
    locate(&mut directory, grid, system)?;
    for overview in write_tiles(directory, grid, fill, exec)? {
        let mut directory = encoder.image_directory()?;
        directory.write_tag(Tag::NewSubfileType, 1u32)?;
        describe(directory, &overview)?;
    }
    Ok(())
}

/// Writes the tiles of all levels, finishes the raster's own directory, and gives the overviews.
fn write_tiles<K: TiffKind, E>(
    mut directory: DirectoryEncoder<'_, &mut File, K>,
    grid: &RasterGrid,
    fill: &mut Fill<'_, E>,
    exec: &dyn Executor,
) -> Result<Vec<Level>, Failure<E>> {
    // All tiles with no data share these bytes.
    let empty = compress(&vec![f32::NAN; TILE * TILE])?;
    let empty_start = directory.write_data(&empty[..])?;
    let top =
        grid.width.max(grid.height).div_ceil(TILE).next_power_of_two().ilog2().max(1) as usize;
    let levels = (0..=top).map(|level| {
        let [width, height] = [grid.width, grid.height].map(|cells| cells.div_ceil(1 << level));
        let tiles = width.div_ceil(TILE) * height.div_ceil(TILE);
        Level {
            width,
            height,
            starts: vec![empty_start; tiles],
            lens: vec![empty.len() as u32; tiles],
        }
    });
    let window = (0..0, 0..0, None);
    let mut pyramid =
        Pyramid { directory, levels: levels.collect(), fill, window, waiting: Vec::new(), exec };
    pyramid.make(Place { level: top, column: 0, row: 0 })?;
    pyramid.flush()?;
    describe(pyramid.directory, &pyramid.levels[0])?;
    Ok(pyramid.levels.split_off(1))
}

fn describe<K: TiffKind>(
    mut directory: DirectoryEncoder<'_, &mut File, K>,
    level: &Level,
) -> Result<(), TiffError> {
    const DEFLATE: u16 = 8;
    const BLACK_IS_ZERO: u16 = 1;
    const FLOAT: u16 = 3;
    directory.write_tag(Tag::ImageWidth, level.width as u32)?;
    directory.write_tag(Tag::ImageLength, level.height as u32)?;
    for (tag, value) in [
        (Tag::BitsPerSample, 32),
        (Tag::Compression, DEFLATE),
        (Tag::PhotometricInterpretation, BLACK_IS_ZERO),
        (Tag::SamplesPerPixel, 1),
        (Tag::Predictor, FLOAT),
        (Tag::TileWidth, TILE as u16),
        (Tag::TileLength, TILE as u16),
        (Tag::SampleFormat, FLOAT),
    ] {
        directory.write_tag(tag, value)?;
    }
    let starts = level.starts.iter().map(|&start| K::convert_offset(start));
    let starts = starts.collect::<Result<Vec<_>, _>>()?;
    directory.write_tag(Tag::TileOffsets, K::convert_slice(&starts))?;
    directory.write_tag(Tag::TileByteCounts, &level.lens[..])?;
    directory.write_tag(Tag::GdalNodata, &*NO_DATA.to_string())?;
    directory.finish()
}

fn locate<K: TiffKind>(
    directory: &mut DirectoryEncoder<'_, &mut File, K>,
    grid: &RasterGrid,
    system: Option<&CoordinateSystem>,
) -> Result<(), TiffError> {
    const GDAL_METADATA: Tag = Tag::Unknown(42112);
    directory.write_tag(Tag::ModelPixelScaleTag, [grid.cell, grid.cell, 0.0])?;
    directory.write_tag(Tag::ModelTiepointTag, [0.0, 0.0, 0.0, grid.west, grid.north, 0.0])?;
    let Some(system) = system else { return Ok(()) };
    let (keys, text) = system.to_geotiff();
    directory.write_tag(Tag::GeoKeyDirectoryTag, &keys[..])?;
    if !text.is_empty() {
        directory.write_tag(Tag::GeoAsciiParamsTag, &*text)?;
    }
    let mut units = [system.vertical_unit(), system.horizontal_unit()].into_iter();
    if let Some(unit) = units.find(|unit| unit.metres().is_some()) {
        let name = unit.to_string().replace(|letter: char| !letter.is_ascii_alphanumeric(), " ");
        let item = format!(r#"<Item name="UNITTYPE" sample="0" role="unittype">{name}</Item>"#);
        directory.write_tag(GDAL_METADATA, &*format!("<GDALMetadata>{item}</GDALMetadata>"))?;
    }
    Ok(())
}
