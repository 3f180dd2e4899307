//! What a cloud's metadata says about the numbers in its file.

use super::container::Container;
use super::fields;
use super::header::{GLOBAL_ENCODING, STANDARD_TIME, SYNTHETIC_RETURNS, USES_WKT};
use super::vlr::Kind;
use crate::cloud::{Cloud, Metadata};
use crate::notes::Notes;
use crate::report::Report;
use crate::system::CoordinateSystem;

const WKT: Kind = Kind { user: "LASF_Projection", id: 2112 };
/// PDAL puts WKT 2 here, and prefers it.
const WKT2: Kind = Kind { user: "LASF_Projection", id: 4224 };
const LIBLAS_WKT: Kind = Kind { user: "liblas", id: 2112 };
const GEOTIFF_KEYS: Kind = Kind { user: "LASF_Projection", id: 34735 };
const GEOTIFF_DOUBLES: Kind = Kind { user: "LASF_Projection", id: 34736 };
const GEOTIFF_TEXT: Kind = Kind { user: "LASF_Projection", id: 34737 };

/// The system in the kind of record that the header names, completed from the other kind.
fn of(container: &Container) -> Option<CoordinateSystem> {
    let mut texts = [WKT2, WKT, LIBLAS_WKT].into_iter().flat_map(|kind| container.find(kind));
    let wkt = texts.find_map(|data| {
        CoordinateSystem::from_wkt(String::from_utf8_lossy(data).trim_end_matches('\0'))
    });
    let [keys, doubles, text] = [GEOTIFF_KEYS, GEOTIFF_DOUBLES, GEOTIFF_TEXT]
        .map(|kind| container.find(kind).next().unwrap_or_default());
    let mut systems = [wkt, CoordinateSystem::from_geotiff(keys, doubles, text)];
    if container.header.get(GLOBAL_ENCODING) & USES_WKT == 0 {
        systems.reverse();
    }
    systems.into_iter().flatten().reduce(CoordinateSystem::completed_by)
}

/// The flags that say what the points' own values mean.
const FLAGS: usize = STANDARD_TIME | SYNTHETIC_RETURNS;

/// What the records of a LAS file say, or the comments of another.
pub(crate) fn notes_of(metadata: &Metadata) -> Notes {
    let Ok(Some(own)) = Container::kept_in(metadata) else { return Notes::kept_in(metadata) };
    let extras = fields::extras(&own, &mut Report::default()).unwrap_or_default();
    let no_data = extras.iter().filter_map(|one| Some((one.field.name.clone(), one.no_data()?)));
    Notes {
        system: of(&own),
        las_flags: own.header.get(GLOBAL_ENCODING) & FLAGS,
        no_data: no_data.collect(),
    }
}

/// The container of a new file, which says what the notes do.
pub(super) fn container_for(notes: &Notes) -> Container {
    let mut container = Container::new();
    container.header.set(GLOBAL_ENCODING, USES_WKT | (notes.las_flags & FLAGS));
    notes.system.iter().for_each(|system| state_as_wkt(&mut container, system));
    container
}

/// Turns GeoTIFF keys into WKT, as point formats from 6 on demand.
pub(super) fn upgrade(container: &mut Container) {
    let system = of(container);
    container.header.set(GLOBAL_ENCODING, container.header.get(GLOBAL_ENCODING) | USES_WKT);
    let Some(system) = system else { return };
    if container.find(WKT2).next().is_none() {
        state_as_wkt(container, &system);
    }
    // Keys that WKT does not wholly repeat stay, for the readers that know more of them.
    if system.is_defined() {
        let keys = [GEOTIFF_KEYS, GEOTIFF_DOUBLES, GEOTIFF_TEXT];
        container.remove(|record| keys.iter().any(|&kind| record.is(kind)));
    }
}

fn state_as_wkt(container: &mut Container, system: &CoordinateSystem) {
    container.replace(WKT, "OGC WKT", [system.to_wkt().as_bytes(), b"\0"].concat());
}

impl Cloud<'_> {
    /// The coordinate system of the file that it came from, if that stated one.
    pub fn coordinate_system(&self) -> Option<CoordinateSystem> {
        notes_of(&self.metadata).system
    }

    /// The value that means "no data" in an attribute, as the file that it came from declares. An
    /// attribute of several values gives that of the first.
    pub fn no_data(&self, name: &str) -> Option<f64> {
        let names = [name.to_owned(), format!("{name}[0]")];
        let all = notes_of(&self.metadata).no_data;
        all.into_iter().find(|entry| names.contains(&entry.0)).map(|entry| entry.1)
    }

    /// The point format, 0 to 10, of the LAS or LAZ file that it came from.
    pub fn las_point_format(&self) -> Option<u8> {
        Some(Container::kept_in(&self.metadata).ok()??.header.point_format() as u8)
    }
}
