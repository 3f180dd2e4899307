//! Formats, and what a caller can say about a file.

use std::fmt;
use std::path::Path;
use std::str::FromStr;

use crate::error::{Cause, Error, ensure, excerpt, malformed};

/// What settles a file that is ambiguous. Messages name these fields.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ReadOptions {
    /// The format, whatever the contents and the extension suggest.
    pub format: Option<Format>,
    /// What separates the columns of text. A space stands for any run of spaces and tabs.
    pub delimiter: Option<char>,
    /// The decimal mark of text, `.` or `,`.
    pub decimal: Option<char>,
    /// The name of each column of text or of a `.bin` file, in place of its header. Three must be
    /// `x`, `y` and `z`. A column named `_` is left out.
    pub columns: Option<Vec<String>>,
    /// The number of lines to ignore at the top of text.
    pub skip: usize,
}

/// How a file is written.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct WriteOptions {
    /// The format, whatever the extension suggests.
    pub format: Option<Format>,
    /// How PLY or PCD stores its values. The default is [`Encoding::Binary`], but
    /// [`Encoding::Ascii`] for a PCD whose positions need `f64`. A file that replaces its source
    /// has the encoding of that.
    pub encoding: Option<Encoding>,
    /// Leaves colours and scan angles their numbers, where another format would rescale them.
    pub raw_values: bool,
    /// The point format of LAS or LAZ, 6, 7 or 8, in place of the source's. An older file becomes
    /// LAS 1.4. Values that the format has no field for become extra bytes.
    pub point_format: Option<u8>,
    /// Whether the file is named as COPC.
    pub(crate) is_copc: bool,
}

fn is_named_copc(path: &Path) -> bool {
    path.to_string_lossy().to_lowercase().ends_with(".copc.laz")
}

impl WriteOptions {
    /// The format that [`write`](crate::write()) would give the file at `path`. Ask before long
    /// work, whose result could otherwise not be written.
    ///
    /// # Errors
    /// If neither these options nor the extension name a format, or it lacks the encoding.
    pub fn format_for(&self, path: impl AsRef<Path>) -> Result<Format, Error> {
        let path = path.as_ref();
        Format::given_or_named(self.format, path)
            .and_then(|format| self.check(format).map(|()| format))
            .map_err(|cause| Error::new(path, cause))
    }

    /// Whether a file at `path` is LAS of a point format from 6 on, whatever its source's is.
    pub fn upgrades(&self, path: &Path) -> bool {
        self.point_format.is_some() || is_named_copc(path)
    }

    /// These options with what the name of the file says.
    pub(crate) fn settled_for(&self, path: &Path) -> Result<Self, Error> {
        let format = self.format_for(path)?;
        let is_copc = is_named_copc(path);
        if is_copc && format != Format::Laz {
            return Err(Error::new(
                path,
                malformed!("it is named as COPC, so it cannot be {format}"),
            ));
        }
        Ok(Self { format: Some(format), is_copc, ..self.clone() })
    }

    fn check(&self, format: Format) -> Result<(), Cause> {
        if let Some(number) = self.point_format {
            ensure!((6..=8).contains(&number), "the `point_format` is {number}, not 6, 7 or 8");
            let is_las = matches!(format, Format::Las | Format::Laz);
            ensure!(is_las, "the `point_format` option is for LAS and LAZ, not {format}");
        }
        let Some(encoding) = self.encoding else { return Ok(()) };
        let exists = match format {
            Format::Ply => encoding != Encoding::Compressed,
            Format::Pcd => encoding != Encoding::BigEndian,
            Format::Las | Format::Kitti | Format::Nuscenes => encoding == Encoding::Binary,
            Format::Laz => encoding == Encoding::Compressed,
            Format::Xyz | Format::Pts | Format::Csv | Format::Tsv => encoding == Encoding::Ascii,
        };
        ensure!(exists, "the {format} format has no {encoding} encoding");
        Ok(())
    }
}

/// Defines an enum whose variants are printed and parsed by name, in any letter case.
macro_rules! named {
    ($(#[$doc:meta])* $type:ident, $what:literal { $($(#[$note:meta])* $variant:ident $name:literal,)+ }) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum $type {
            $($(#[$note])* $variant,)+
        }

        impl $type {
            /// Every name that can be parsed.
            pub const NAMES: &'static [&'static str] = &[$($name),+];
        }

        impl fmt::Display for $type {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                formatter.write_str(Self::NAMES[*self as usize])
            }
        }

        impl FromStr for $type {
            type Err = strewn::Error;

            fn from_str(name: &str) -> strewn::Result<Self> {
                match name.to_ascii_lowercase().as_str() {
                    $($name => Ok(Self::$variant),)+
                    _ => Err(strewn::Error::Argument(format!(
                        "the {} {} is not one of {}", $what, excerpt(name), Self::NAMES.join(", ")
                    ))),
                }
            }
        }
    };
}

named! {
    /// A kind of point-cloud file.
    Format, "format" {
        /// LAS 1.0 to 1.5.
        Las "las",
        /// Compressed LAS, and COPC.
        Laz "laz",
        /// The polygon file format.
        Ply "ply",
        /// The Point Cloud Library's format.
        Pcd "pcd",
        /// KITTI's `.bin`: x, y, z and intensity in `f32`.
        Kitti "kitti",
        /// nuScenes' `.pcd.bin`: x, y, z, intensity and ring in `f32`.
        Nuscenes "nuscenes",
        /// Columns of text, written with spaces between them.
        Xyz "xyz",
        /// Columns of text under their count.
        Pts "pts",
        /// Columns of text, written with commas between them.
        Csv "csv",
        /// Columns of text, written with tabs between them.
        Tsv "tsv",
    }
}

named! {
    /// How a PLY or PCD file stores its values.
    Encoding, "encoding" {
        /// As text.
        Ascii "ascii",
        /// In little-endian records.
        Binary "binary",
        /// In big-endian records, for PLY only.
        BigEndian "big_endian",
        /// In compressed columns, for PCD only.
        Compressed "compressed",
    }
}

impl Format {
    /// The format that a file's extension names, in any letter case.
    ///
    /// # Errors
    /// If it names none.
    pub fn from_path(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        Self::from_extension(path).map_err(|cause| Error::new(path, cause))
    }

    /// For callers that have a `format` option, which the message then offers.
    pub(crate) fn given_or_named(given: Option<Self>, path: &Path) -> Result<Self, Cause> {
        given
            .map_or_else(|| Self::from_extension(path), Ok)
            .map_err(|cause| malformed!("{cause}, or set the `format` option"))
    }

    fn from_extension(path: &Path) -> Result<Self, Cause> {
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
        match name.rsplit_once('.').map_or("", |(_, extension)| extension) {
            "bin" if name.ends_with(".pcd.bin") => Ok(Self::Nuscenes),
            "bin" => Ok(Self::Kitti),
            "txt" | "asc" | "xyzi" | "xyzn" | "xyzrgb" => Ok(Self::Xyz),
            extension => extension.parse().map_err(|_| {
                malformed!(
                    "its extension names no point-cloud format: use .las, .laz, .ply, .pcd, .bin, \
                     .xyz, .pts, .csv, .tsv or .txt"
                )
            }),
        }
    }
}
