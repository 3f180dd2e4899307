//! The elements and properties that a file declares.

use std::fmt;

use strewn::DType;

use crate::Encoding;
use crate::error::{Result, ensure, excerpt, malformed};
use crate::formats::text::lines;
use crate::records::{Field, check_field_count, close_up};

/// The key of the metadata that holds the header's comments, a line each.
pub(super) const COMMENTS: &str = "ply.comments";
/// The key of the metadata that holds the whole header.
pub(super) const HEADER: &str = "ply.header";
/// No header is longer.
pub(super) const MAX_BYTES: usize = 1 << 20;

/// The classic names of types. Each also goes by its name in NumPy.
const TYPES: [(&str, DType); 8] = [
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
    /// Whether all that declares it was understood.
    pub(super) is_legible: bool,
}

impl Element {
    /// The size of each in a binary file, unless it has lists.
    pub(super) fn size(&self) -> Option<usize> {
        self.properties.iter().map(|held| held.length.is_none().then_some(held.dtype.size())).sum()
    }

    /// Its properties as they are declared, with a list taken for one value.
    pub(super) fn fields(&self) -> Vec<Field> {
        let fields = self.properties.iter().map(|held| Field::new(&held.name, held.dtype, 1, 0));
        let mut fields: Vec<_> = fields.collect();
        close_up(&mut fields);
        fields
    }

    fn is_vertex(&self) -> bool {
        ["vertex", "vertices", "point"].iter().any(|name| self.name.eq_ignore_ascii_case(name))
    }
}

/// The lines that declare it.
impl fmt::Display for Element {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = |dtype: DType| {
            TYPES.iter().find(|known| known.1 == dtype).map_or(dtype.name(), |known| known.0)
        };
        writeln!(formatter, "element {} {}", self.name, self.count)?;
        self.properties.iter().try_for_each(|Property { name, dtype, length }| {
            let list = length.map_or(String::new(), |length| format!("list {} ", kind(length)));
            writeln!(formatter, "property {list}{} {name}", kind(*dtype))
        })
    }
}

pub(super) struct Header {
    pub(super) encoding: Encoding,
    pub(super) elements: Vec<Element>,
    /// Which of them holds the points.
    pub(super) vertex: usize,
    /// A line each, with the bytes that they had.
    pub(super) comments: Vec<u8>,
    /// Whether the names in it are UTF-8, and so can be written back.
    pub(super) has_sound_names: bool,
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

fn comment(keyword: &str, text: &[u8]) -> Vec<u8> {
    let lines = text.split(|byte| b"\r\n".contains(byte)).filter(|line| !line.is_empty());
    [keyword.as_bytes(), b" ", &lines.collect::<Vec<_>>().join(&b' '), b"\n"].concat()
}

impl Header {
    pub(super) fn parse(head: &[u8]) -> Result<Self> {
        let mut lines = lines::header(head).zip(1..);
        let is_ply =
            lines.next().is_some_and(|((words, _), _)| words.concat().eq_ignore_ascii_case("ply"));
        ensure!(is_ply, "it does not start with ply, as PLY files do");
        let mut encoding = None;
        let mut elements = Vec::<Element>::new();
        let mut comments = Vec::new();
        let mut has_sound_names = true;
        let mut start = lines::header(head).next().map_or(0, |line| line.1);
        for ((words, len), number) in lines {
            let line = &head[std::mem::replace(&mut start, len)..len];
            let bad = || {
                let line = excerpt(&words.join(" "));
                malformed!("line {number} of the PLY header, {line}, is truncated or corrupt")
            };
            let Some((keyword, rest)) = words.split_first() else { continue };
            let keyword = keyword.to_ascii_lowercase();
            // No point depends on the elements that follow the vertices.
            let is_past =
                |elements: &[Element]| elements.iter().rev().skip(1).any(Element::is_vertex);
            match (keyword.as_str(), rest) {
                ("format", [name, ..]) => {
                    let known = ENCODINGS.iter().find(|known| name.eq_ignore_ascii_case(known.0));
                    encoding = Some(known.ok_or_else(bad)?.1);
                }
                ("element", [name, count]) => {
                    let count = count.parse().ok();
                    let name = name.clone();
                    let is_legible = count.is_some();
                    elements.push(Element {
                        name,
                        count: count.unwrap_or(0),
                        properties: vec![],
                        is_legible,
                    });
                    check_field_count(elements.len())?;
                    (is_legible || is_past(&elements)).then_some(()).ok_or_else(bad)?;
                    has_sound_names &= str::from_utf8(line).is_ok();
                }
                ("property", _) => {
                    let property = property(rest);
                    let is_past = is_past(&elements);
                    let element = elements
                        .last_mut()
                        .filter(|_| property.is_some() || is_past)
                        .ok_or_else(bad)?;
                    element.is_legible &= property.is_some();
                    element.properties.extend(property);
                    check_field_count(element.properties.len())?;
                    has_sound_names &= str::from_utf8(line).is_ok();
                }
                ("end_header", []) => {
                    let encoding =
                        encoding.ok_or_else(|| malformed!("the PLY header states no format"))?;
                    let vertex = elements.iter().position(Element::is_vertex);
                    let vertex =
                        vertex.ok_or_else(|| malformed!("the PLY header has no vertex element"))?;
                    return Ok(Self {
                        encoding,
                        elements,
                        vertex,
                        comments,
                        has_sound_names,
                        len,
                        lines: number,
                    });
                }
                ("comment" | "obj_info", _) => {
                    let text = line.trim_ascii_start().get(keyword.len() + 1..).unwrap_or_default();
                    comments.extend(comment(&keyword, text));
                }
                // Exporters sign the header, or break a comment, without marking the line. Further
                // down, a line that is not understood may be a property, on which the points depend.
                (word, _)
                    if word == "created"
                        || word.starts_with('#')
                        || (elements.is_empty() && word != "element") =>
                {
                    comments.extend(comment("comment", line));
                }
                _ => return Err(bad()),
            }
        }
        Err(malformed!("the PLY header has no end_header: the file is truncated or corrupt"))
    }
}
