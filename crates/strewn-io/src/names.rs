//! The names of columns.

use std::collections::HashSet;

pub(crate) const AXES: [&str; 3] = ["x", "y", "z"];

pub(crate) fn is_reserved(name: &str) -> bool {
    name.is_empty() || name == "positions" || AXES.contains(&name)
}

/// What people call each axis, the most certain first.
const AXIS_WORDS: [&[&str]; 3] = [
    &["x", "points0", "easting", "east", "longitude", "long", "lon", "lng", "e"],
    &["y", "points1", "northing", "north", "latitude", "lat", "n"],
    &["z", "points2", "elevation", "elev", "altitude", "alt", "height", "h"],
];
/// What may stand beside an axis's word, as in `pos_x` or `X coordinate`.
const AXIS_AFFIXES: [&str; 9] =
    ["", "pos", "position", "point", "coord", "coordinate", "p", "m", "ft"];

/// The standard names besides colours and normals. All but the last two are those of LAS.
const STANDARD: &str = "intensity return_number number_of_returns scan_direction_flag \
    edge_of_flight_line classification synthetic key_point withheld overlap scanner_channel \
    scan_angle_rank scan_angle user_data point_source_id gps_time nir wavepacket_index \
    wavepacket_offset wavepacket_size return_point_wave_location x_t y_t z_t alpha curvature";
/// Other spellings of the standard names, as their keys.
const ALIASES: [(&str, &str); 11] = [
    ("class", "classification"),
    ("r", "red"),
    ("g", "green"),
    ("b", "blue"),
    ("diffusered", "red"),
    ("diffusegreen", "green"),
    ("diffuseblue", "blue"),
    ("infrared", "nir"),
    ("nx", "normal_x"),
    ("ny", "normal_y"),
    ("nz", "normal_z"),
];
pub(crate) const COLOURS: [&str; 3] = ["red", "green", "blue"];
pub(crate) const NORMALS: [&str; 3] = ["normal_x", "normal_y", "normal_z"];

/// Starts the name of the exact values of an attribute whose usual field has only the nearest.
pub(crate) const EXACT_PREFIX: &str = "true_";

/// A name's letters and digits in lower case, without CloudCompare's prefix.
fn key(name: &str) -> String {
    let name = name.to_lowercase();
    name.strip_prefix("scalar_")
        .unwrap_or(&name)
        .chars()
        .filter(|letter| letter.is_alphanumeric())
        .collect()
}

/// The one spelling that an attribute has in every format, if it is a standard attribute.
pub(crate) fn standard(name: &str) -> Option<&'static str> {
    let key = key(name);
    let mut standard = STANDARD.split(' ').chain(COLOURS).chain(NORMALS);
    let alias = ALIASES.iter().find(|alias| alias.0 == key).map(|alias| alias.1);
    alias.or_else(|| {
        standard.find(|name| name.chars().filter(|&letter| letter != '_').eq(key.chars()))
    })
}

/// Which of these columns is each axis.
pub(crate) fn find_axes(names: &[impl AsRef<str>]) -> [Option<usize>; 3] {
    let without_unit = |name: &str| key(name.split(['(', '[']).next().unwrap_or(name));
    let keys: Vec<_> = names.iter().map(|name| without_unit(name.as_ref())).collect();
    let find = |word: &str, affix: &str| {
        let is_it = |key: &String| {
            key.strip_prefix(affix) == Some(word) || key.strip_suffix(affix) == Some(word)
        };
        keys.iter().position(is_it)
    };
    [0, 1, 2].map(|axis| {
        let exact = names.iter().position(|name| name.as_ref() == AXES[axis]);
        let affixes = |word: &str| {
            if word.len() > 1 || word == AXES[axis] {
                &AXIS_AFFIXES[..]
            } else {
                &AXIS_AFFIXES[..1]
            }
        };
        let mut words = AXIS_WORDS[axis].iter();
        exact.or_else(|| {
            words.find_map(|word| affixes(word).iter().find_map(|affix| find(word, affix)))
        })
    })
}

/// Gives standard attributes their standard names where those are free, and makes all distinct.
pub(crate) fn standardise(names: &mut [&mut String]) {
    let mut given: HashSet<String> = names.iter().map(|name| name.to_string()).collect();
    let is_colour = |letter: &str| names.iter().any(|name| name.eq_ignore_ascii_case(letter));
    let has_rgb = ["r", "g", "b"].into_iter().all(is_colour);
    let mut taken = Taken::default();
    for name in names {
        let standard = standard(name).filter(|_| name.len() > 1 || has_rgb);
        let free = standard.filter(|&standard| given.insert(standard.to_owned()));
        **name = taken.claim(free.unwrap_or(name), usize::MAX);
    }
}

/// A name for a header that separates its words with spaces.
pub(crate) fn as_word(name: &str) -> String {
    name.replace(|letter: char| letter.is_whitespace() || letter.is_control(), "_")
}

/// Spells some bytes as `%C3` and so on, among them all that are not ASCII.
pub(crate) fn percent_encode(text: &str, is_escaped: impl Fn(u8) -> bool) -> String {
    let spell =
        |byte: u8| if is_escaped(byte) { format!("%{byte:02X}") } else { char::from(byte).into() };
    text.bytes().map(spell).collect()
}

/// Undoes [`percent_encode`] for the bytes from `lowest` on.
pub(crate) fn percent_decode(word: &str, lowest: u8) -> String {
    let mut pieces = word.split('%');
    let mut bytes = Vec::from(pieces.next().unwrap_or_default());
    for piece in pieces {
        match piece.get(..2).and_then(|digits| u8::from_str_radix(digits, 16).ok()) {
            Some(byte) if byte >= lowest => {
                bytes.extend([&[byte], &piece.as_bytes()[2..]].concat())
            }
            _ => bytes.extend([b"%", piece.as_bytes()].concat()),
        }
    }
    String::from_utf8(bytes).unwrap_or_else(|_| word.to_owned())
}

/// Names that are in use.
#[derive(Default)]
pub(crate) struct Taken(HashSet<String>);

impl Taken {
    /// Takes `name`, or if it is not free `name_2`, `name_3` and so on, cut to `limit` bytes.
    pub(crate) fn claim(&mut self, name: &str, limit: usize) -> String {
        let name = if name.is_empty() { "unnamed" } else { name };
        let cut = |suffix: &str| {
            let room = name.len().min(limit - suffix.len());
            let end = (0..=room).rfind(|&end| name.is_char_boundary(end)).unwrap_or(0);
            format!("{}{suffix}", &name[..end])
        };
        let mut free = cut("");
        let mut number = 1;
        while is_reserved(&free) || self.0.contains(&free) {
            number += 1;
            free = cut(&format!("_{number}"));
        }
        self.0.insert(free.clone());
        free
    }
}

/// The name of one of an attribute's values, in formats that have a column for each.
pub(crate) fn of_lane(name: &str, lane: usize, width: usize) -> String {
    if width == 1 { name.to_owned() } else { format!("{name}[{lane}]") }
}

/// The attribute and the lane that [`of_lane`] would give this name.
pub(crate) fn split_lane(name: &str) -> Option<(&str, usize)> {
    let (stem, lane) = name.strip_suffix(']')?.rsplit_once('[')?;
    Some((stem, lane.parse().ok()?))
}
