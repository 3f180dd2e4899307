//! The elements and properties that a file declares.

use strewn::DType;

use crate::Encoding;
use crate::error::{Result, ensure, excerpt, malformed};
use crate::formats::text::lines;
use crate::records::check_field_count;

/// No header is longer.
pub(super) const MAX_BYTES: usize = 1 << 20;

/// The classic names of types. Each also goes by its name in NumPy.
pub(super) const TYPES: [(&str, DType); 8] = [
    ("char", DType::I8),
    ("uchar", DType::U8),
    ("short", DType::I16),
    ("ushort", DType::U16),
    ("int", DType::I32),
    ("uint", DType::U32),
    ("float", DType::F32),
    ("double", DType::F64),
];
pub(super) const ENCODINGS: [(&str, Encoding); 3] = [
    ("ascii", Encoding::Ascii),
    ("binary_little_endian", Encoding::Binary),
    ("binary_big_endian", Encoding::BigEndian),
];

pub(super) struct Property {
    pub(super) name: String,
    pub(super) dtype: DType,
    /// The type of its length, if it is a list.
    pub(super) length: Option<DType>,
}

pub(super) struct Element {
    pub(super) name: String,
    pub(super) count: usize,
    pub(super) properties: Vec<Property>,
}

impl Element {
    /// The size of each in a binary file, unless it has lists.
    pub(super) fn size(&self) -> Option<usize> {
        self.properties.iter().map(|held| held.length.is_none().then_some(held.dtype.size())).sum()
    }
}

pub(super) struct Header {
    pub(super) encoding: Encoding,
    pub(super) elements: Vec<Element>,
    pub(super) comments: String,
    /// Its size in bytes, and in lines.
    pub(super) len: usize,
    pub(super) lines: usize,
}

fn dtype(word: &str) -> Option<DType> {
    let word = word.to_ascii_lowercase();
    let classic = TYPES.iter().find(|known| known.0 == word).map(|known| known.1);
    classic.or(DType::ALL.into_iter().find(|&dtype| dtype.name() == word && dtype != DType::BF16))
}

fn property(words: &[String]) -> Option<Property> {
    let (length, words) = match words {
        [list, length, rest @ ..] if list.eq_ignore_ascii_case("list") => {
            (Some(dtype(length).filter(|length| !length.is_float())?), rest)
        }
        _ => (None, words),
    };
    let (kind, name) = words.split_first().filter(|(_, name)| !name.is_empty())?;
    Some(Property { name: name.join(" "), dtype: dtype(kind)?, length })
}

impl Header {
    pub(super) fn parse(head: &[u8]) -> Result<Self> {
        let mut lines = lines::header(head).zip(1..);
        let is_ply =
            lines.next().is_some_and(|((words, _), _)| words.concat().eq_ignore_ascii_case("ply"));
        ensure!(is_ply, "it does not start with ply, as PLY files do");
        let (mut encoding, mut elements, mut comments) =
            (None, Vec::<Element>::new(), String::new());
        for ((words, len), number) in lines {
            let bad = || {
                malformed!(
                    "line {number} of the PLY header, {}, is truncated or corrupt",
                    excerpt(&words.join(" "))
                )
            };
            let Some((keyword, rest)) = words.split_first() else { continue };
            match (keyword.to_ascii_lowercase().as_str(), rest) {
                ("format", [name, ..]) => {
                    encoding = Some(
                        ENCODINGS
                            .iter()
                            .find(|known| name.eq_ignore_ascii_case(known.0))
                            .ok_or_else(bad)?
                            .1,
                    );
                }
                ("element", [name, count]) => {
                    let count = count.parse().map_err(|_| bad())?;
                    elements.push(Element {
                        name: name.to_ascii_lowercase(),
                        count,
                        properties: vec![],
                    });
                }
                ("property", _) => {
                    let properties = &mut elements.last_mut().ok_or_else(bad)?.properties;
                    properties.push(property(rest).ok_or_else(bad)?);
                    check_field_count(properties.len())?;
                }
                ("end_header", []) => {
                    let encoding =
                        encoding.ok_or_else(|| malformed!("the PLY header states no format"))?;
                    return Ok(Self { encoding, elements, comments, len, lines: number });
                }
                ("comment" | "obj_info", _) => comments += &(words.join(" ") + "\n"),
                // Some exporters sign the header without marking the line as a comment.
                ("created", _) => {}
                _ => return Err(bad()),
            }
        }
        Err(malformed!("the PLY header has no end_header: the file is truncated or corrupt"))
    }
}
