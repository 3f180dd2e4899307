//! The fields and the counts that a file declares.

use std::collections::HashMap;

use strewn::DType;

use crate::Encoding;
use crate::error::{Result, ensure, excerpt, malformed};
use crate::formats::text::lines;
use crate::records::{Field, check_field_count};

/// The keys of the metadata that holds the sensor's pose, and the size of an organised cloud.
pub(super) const VIEWPOINT: &str = "pcd.viewpoint";
pub(super) const SHAPE: &str = "pcd.shape";
/// The keys of the whole header, and of the byte that every `rgb` has beside its three channels.
pub(super) const HEADER: &str = "pcd.header";
pub(super) const SPARE_BYTE: &str = "pcd.spare_byte";
/// The pose of a sensor at the origin.
pub(super) const NO_VIEWPOINT: &str = "0 0 0 1 0 0 0";

/// The channels of a packed colour, from its lowest byte.
pub(super) const CHANNELS: [&str; 4] = ["blue", "green", "red", "alpha"];
/// The name of a field that only takes up room.
pub(super) const PADDING: &str = "_";

/// No header is longer.
pub(super) const MAX_BYTES: usize = 1 << 20;
/// No field has more values for a point.
pub(super) const MAX_COUNT: usize = 1 << 16;
const KEYWORDS: [&str; 10] = [
    "VERSION",
    "FIELDS",
    "COLUMNS",
    "SIZE",
    "TYPE",
    "COUNT",
    "WIDTH",
    "HEIGHT",
    "VIEWPOINT",
    "POINTS",
];
pub(super) const ENCODINGS: [(&str, Encoding); 3] = [
    ("ascii", Encoding::Ascii),
    ("binary", Encoding::Binary),
    ("binary_compressed", Encoding::Compressed),
];

pub(super) struct Header {
    /// In the order of a binary record, padding included.
    pub(super) fields: Vec<Field>,
    pub(super) count: usize,
    pub(super) height: usize,
    pub(super) viewpoint: Option<String>,
    pub(super) encoding: Encoding,
    /// A line each, with the bytes that they had, but not the one that announces the format.
    pub(super) comments: Vec<u8>,
    /// Whether the names in it are UTF-8, and so can be written back.
    pub(super) has_sound_names: bool,
    /// Its size in bytes, and in lines.
    pub(super) len: usize,
    pub(super) lines: usize,
}

pub(super) fn type_letter(dtype: DType) -> &'static str {
    match dtype {
        _ if dtype.is_float() => "F",
        _ if dtype.is_signed() => "I",
        _ => "U",
    }
}

type Entries = HashMap<String, Vec<String>>;

impl Header {
    pub(super) fn parse(head: &[u8]) -> Result<Self> {
        let mut entries = Entries::new();
        let mut comments = Vec::new();
        let mut has_sound_names = true;
        let mut stray = None;
        let mut start = 0;
        for ((words, len), number) in lines::header(head).zip(1..) {
            let line = head[std::mem::replace(&mut start, len)..len].trim_ascii();
            let bad = || {
                malformed!(
                    "line {number} of the PCD header, {}, is truncated or corrupt",
                    excerpt(&words.join(" "))
                )
            };
            let Some((keyword, rest)) = words.split_first() else { continue };
            let keyword = keyword.to_ascii_uppercase();
            if KEYWORDS.contains(&keyword.as_str()) {
                has_sound_names &= str::from_utf8(line).is_ok();
                entries.insert(keyword, rest.to_vec());
                continue;
            }
            if keyword != "DATA" {
                if !keyword.starts_with('#') {
                    stray.get_or_insert_with(bad);
                    comments.extend(b"# ");
                }
                if number > 1 || !words.concat().to_ascii_lowercase().starts_with("#.pcd") {
                    comments.extend([line, b"\n"].concat());
                }
                continue;
            }
            // A line that is not understood is harmless only if it cannot be one of these.
            let is_whole =
                ["SIZE", "TYPE", "COUNT", "POINTS"].iter().all(|&key| entries.contains_key(key));
            stray.filter(|_| !is_whole).map_or(Ok(()), Err)?;
            let name = rest.first().ok_or_else(bad)?;
            let encoding = ENCODINGS
                .iter()
                .find(|known| name.eq_ignore_ascii_case(known.0))
                .ok_or_else(bad)?
                .1;
            let (count, height) = shape(&entries)?;
            let viewpoint = entries.get("VIEWPOINT").map(|words| words.join(" "));
            return Ok(Self {
                fields: fields(&entries)?,
                count,
                height,
                viewpoint,
                encoding,
                comments,
                has_sound_names,
                len,
                lines: number,
            });
        }
        Err(stray.unwrap_or_else(|| {
            malformed!("the PCD header has no DATA line: the file is truncated or corrupt")
        }))
    }
}

/// The number of points, and of the rows that they are organised in.
fn shape(entries: &Entries) -> Result<(usize, usize)> {
    let number = |keyword: &str| {
        let text = entries.get(keyword).map(|words| words.join(" "));
        let parse = |text: String| {
            text.parse::<usize>()
                .map_err(|_| malformed!("{keyword} is {}, not a count", excerpt(&text)))
        };
        text.map(parse).transpose()
    };
    let width = number("WIDTH")?;
    let height = number("HEIGHT")?.unwrap_or(1).max(1);
    match (width.map(|width| width.saturating_mul(height)), number("POINTS")?) {
        (None, None) => Err(malformed!("the PCD header has neither POINTS nor WIDTH")),
        (None | Some(0), Some(points)) => Ok((points, 1)),
        (Some(cells), points) => {
            let points = points.unwrap_or(cells);
            ensure!(
                points == cells,
                "the header claims {points} points, but WIDTH times HEIGHT is {cells}: it is corrupt"
            );
            Ok((points, height))
        }
    }
}

fn fields(entries: &Entries) -> Result<Vec<Field>> {
    let names = entries.get("FIELDS").or(entries.get("COLUMNS"));
    let names = names.ok_or_else(|| malformed!("the PCD header has no FIELDS"))?;
    check_field_count(names.len())?;
    let entry = |keyword: &str, index: usize, default: &'static str| {
        let Some(words) = entries.get(keyword) else { return Ok(default) };
        ensure!(
            words.len() == names.len(),
            "{keyword} has {} entries, for {} FIELDS",
            words.len(),
            names.len()
        );
        Ok(words[index].as_str())
    };
    let mut fields: Vec<Field> = Vec::new();
    for (index, name) in names.iter().enumerate() {
        let size = entry("SIZE", index, "4")?;
        let letter = entry("TYPE", index, "F")?;
        let count = entry("COUNT", index, "1")?;
        let is_it = |dtype: &DType| {
            letter.eq_ignore_ascii_case(type_letter(*dtype))
                && size.parse() == Ok(dtype.size())
                && *dtype != DType::Bool
        };
        let described = DType::ALL
            .into_iter()
            .find(is_it)
            .zip(count.parse().ok().filter(|&count| count <= MAX_COUNT));
        let (dtype, count) = described.ok_or_else(|| {
            let [name, letter, size, count] = [name, letter, size, count].map(excerpt);
            malformed!("the field {name} cannot have TYPE {letter}, SIZE {size} and COUNT {count}")
        })?;
        let start = fields.last().map_or(0, Field::end);
        fields.extend((count > 0).then(|| Field::new(name, dtype, count, start)));
    }
    Ok(fields)
}

/// The number of channels that a field packs into one value, if it is a colour.
pub(super) fn packed_channels(field: &Field) -> Option<usize> {
    let name = field.name.to_ascii_lowercase();
    let is_packed =
        matches!(name.as_str(), "rgb" | "rgba") && field.width == 1 && field.dtype.size() == 4;
    is_packed.then_some(name.len())
}
