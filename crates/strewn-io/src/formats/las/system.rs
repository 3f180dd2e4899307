//! What a cloud's metadata says about the LAS file that it came from.

use super::container::Container;
use super::fields;
use super::header::{GLOBAL_ENCODING, USES_WKT};
use super::vlr::Kind;
use crate::cloud::Cloud;
use crate::report::Report;
use crate::system::CoordinateSystem;

const WKT: Kind = ("LASF_Projection", 2112);
const LIBLAS_WKT: Kind = ("liblas", 2112);
const GEOTIFF_KEYS: Kind = ("LASF_Projection", 34735);
const GEOTIFF_DOUBLES: Kind = ("LASF_Projection", 34736);
const GEOTIFF_TEXT: Kind = ("LASF_Projection", 34737);

/// The system in the kind of record that the header names, completed from the other kind.
pub(super) fn of(container: &Container) -> Option<CoordinateSystem> {
    let wkt = container.find(WKT).chain(container.find(LIBLAS_WKT)).find_map(|data| {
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

impl Cloud<'_> {
    /// The coordinate system of the LAS or LAZ file that it came from, if that stated one.
    pub fn coordinate_system(&self) -> Option<CoordinateSystem> {
        of(&Container::kept_in(&self.metadata).ok()??)
    }

    /// The value that means "no data" in an attribute, as the LAS or LAZ file that it came from
    /// declares. An attribute of several values gives that of the first.
    pub fn no_data(&self, name: &str) -> Option<f64> {
        let own = Container::kept_in(&self.metadata).ok()??;
        let extras = fields::extras(&own, &mut Report::default()).ok()?;
        let names = [name.to_owned(), format!("{name}[0]")];
        extras.iter().find(|extra| names.contains(&extra.field.name))?.no_data()
    }

    /// The point format, 0 to 10, of the LAS or LAZ file that it came from.
    pub fn las_point_format(&self) -> Option<u8> {
        Some(Container::kept_in(&self.metadata).ok()??.header.point_format() as u8)
    }
}
