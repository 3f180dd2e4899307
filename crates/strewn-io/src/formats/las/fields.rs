//! Where each attribute lies in a point record.

use strewn::DType::{self, F32, F64, I8, I16, I32, I64, U8, U16, U32, U64};

use super::container::Container;
use super::header::{Header, POINT_LEN};
use super::vlr::{Kind, text};
use crate::error::{Result, ensure, excerpt, malformed};
use crate::names::{AXES, Taken};
use crate::records::{Field, Units, WHOLE};
use crate::report::Report;

/// A name, a type, and for a bit field its mask. A mask's byte ends with the field that has bit 7.
type Group = &'static [(&'static str, DType, u8)];

const LEGACY: Group = &[
    ("intensity", U16, WHOLE),
    ("return_number", U8, 0x07),
    ("number_of_returns", U8, 0x38),
    ("scan_direction_flag", U8, 0x40),
    ("edge_of_flight_line", U8, 0x80),
    ("classification", U8, 0x1f),
    ("synthetic", U8, 0x20),
    ("key_point", U8, 0x40),
    ("withheld", U8, 0x80),
    ("scan_angle_rank", I8, WHOLE),
    ("user_data", U8, WHOLE),
    ("point_source_id", U16, WHOLE),
];
const EXTENDED: Group = &[
    ("intensity", U16, WHOLE),
    ("return_number", U8, 0x0f),
    ("number_of_returns", U8, 0xf0),
    ("synthetic", U8, 0x01),
    ("key_point", U8, 0x02),
    ("withheld", U8, 0x04),
    ("overlap", U8, 0x08),
    ("scanner_channel", U8, 0x30),
    ("scan_direction_flag", U8, 0x40),
    ("edge_of_flight_line", U8, 0x80),
    ("classification", U8, WHOLE),
    ("user_data", U8, WHOLE),
    ("scan_angle", I16, WHOLE),
    ("point_source_id", U16, WHOLE),
];
const TIME: Group = &[("gps_time", F64, WHOLE)];
const COLOUR: Group = &[("red", U16, WHOLE), ("green", U16, WHOLE), ("blue", U16, WHOLE)];
const INFRARED: Group = &[("nir", U16, WHOLE)];
const WAVEFORM: Group = &[
    ("wavepacket_index", U8, WHOLE),
    ("wavepacket_offset", U64, WHOLE),
    ("wavepacket_size", U32, WHOLE),
    ("return_point_wave_location", F32, WHOLE),
    ("x_t", F32, WHOLE),
    ("y_t", F32, WHOLE),
    ("z_t", F32, WHOLE),
];

/// What follows the position in each point format.
const FORMATS: [&[Group]; 11] = [
    &[LEGACY],
    &[LEGACY, TIME],
    &[LEGACY, COLOUR],
    &[LEGACY, TIME, COLOUR],
    &[LEGACY, TIME, WAVEFORM],
    &[LEGACY, TIME, COLOUR, WAVEFORM],
    &[EXTENDED, TIME],
    &[EXTENDED, TIME, COLOUR],
    &[EXTENDED, TIME, COLOUR, INFRARED],
    &[EXTENDED, TIME, WAVEFORM],
    &[EXTENDED, TIME, COLOUR, INFRARED, WAVEFORM],
];
/// The version that brought each point format.
pub(super) const MINOR_VERSIONS: [usize; 11] = [0, 0, 2, 2, 3, 3, 4, 4, 4, 4, 4];
const POSITION_BYTES: usize = 12;

pub(super) const DESCRIPTORS: Kind = Kind { user: "LASF_Spec", id: 4 };
/// The types of extra bytes, by their number less one.
const EXTRA_TYPES: [DType; 10] = [U8, I8, U16, I16, U32, I32, U64, I64, F32, F64];
pub(super) const NAME_BYTES: usize = 32;
pub(super) type Descriptor = [u8; 192];
/// Where a descriptor has its type, its flags, and the values that those announce.
const TYPE: usize = 2;
pub(super) const OPTIONS: usize = 3;
const NO_DATA: usize = 40;
pub(super) const MIN: usize = 64;
pub(super) const MAX: usize = 88;
const HAS_NO_DATA: u8 = 0x01;
pub(super) const HAS_MIN: u8 = 0x02;
pub(super) const HAS_MAX: u8 = 0x04;

/// The description of extra bytes that hold what a standard field could not, whose name they have
/// after `true_`.
pub(super) const EXACT_NOTE: &str = "Replaces the standard field";
/// The description of an extra byte that is 1 for each point whose position is NaN.
pub(super) const NO_POSITION_NOTE: &str = "1 if the position is unknown";

pub(super) fn axes(header: &Header) -> [Field; 3] {
    let units = header.units();
    [0, 1, 2]
        .map(|axis| Field { units: vec![units[axis]], ..Field::new(AXES[axis], I32, 1, 4 * axis) })
}

/// The fields that a point format has after the position, and where they end.
pub(super) fn standard(format: usize) -> Result<(Vec<Field>, usize)> {
    let groups = FORMATS.get(format);
    let groups = groups.ok_or_else(|| malformed!("point format {format} is not one of 0 to 10"))?;
    let mut fields = Vec::new();
    let mut end = POSITION_BYTES;
    for &(name, dtype, mask) in groups.iter().copied().flatten() {
        fields.push(Field { mask, ..Field::new(name, dtype, 1, end) });
        end += if mask & 0x80 != 0 { dtype.size() } else { 0 };
    }
    Ok((fields, end))
}

/// The standard fields of a header's records, which must have room for them.
pub(super) fn standard_of(header: &Header) -> Result<(Vec<Field>, usize)> {
    let format = header.point_format();
    let len = header.get(POINT_LEN);
    let (fields, end) = standard(format)?;
    ensure!(end <= len, "records have {len} bytes, but point format {format} needs {end}");
    Ok((fields, end))
}

/// A field after the standard ones.
pub(super) struct Extra {
    pub(super) field: Field,
    /// None for the bytes at the end of a record that nothing describes.
    pub(super) descriptor: Option<Descriptor>,
    /// Its place among the descriptors of the file that it was read from.
    pub(super) index: usize,
}

impl Extra {
    /// A single number, of the narrowest type of extra bytes that holds every `dtype`.
    pub(super) fn new(name: &str, dtype: DType, note: &str) -> Self {
        let field = Field::new(name, crate::records::storable(dtype), 1, 0);
        let mut descriptor = [0; size_of::<Descriptor>()];
        descriptor[TYPE] = EXTRA_TYPES
            .iter()
            .zip(1..)
            .find(|kind| *kind.0 == field.dtype)
            .map_or(0, |kind| kind.1);
        descriptor[4..][..name.len()].copy_from_slice(name.as_bytes());
        descriptor[160..][..note.len()].copy_from_slice(note.as_bytes());
        Self { field, descriptor: Some(descriptor), index: 0 }
    }

    /// Declares the value that means no data.
    pub(super) fn with_no_data(mut self, value: Option<f64>) -> Self {
        if let Some((descriptor, value)) = self.descriptor.as_mut().zip(value) {
            let bits = match self.field.dtype {
                F32 | F64 => value.to_bits(),
                I8 | I16 | I32 | I64 => value as i64 as u64,
                _ => value as u64,
            };
            descriptor[OPTIONS] |= HAS_NO_DATA;
            descriptor[NO_DATA..][..8].copy_from_slice(&bits.to_le_bytes());
        }
        self
    }

    /// Whether it has any of these flags. Bytes with no type have their number in that place.
    pub(super) fn has(&self, flags: u8) -> bool {
        self.descriptor.is_some_and(|bytes| bytes[TYPE] != 0 && bytes[OPTIONS] & flags != 0)
    }

    /// The stored number that means no data, widened to 64 bits.
    pub(super) fn no_data_bits(&self, lane: usize) -> Option<u64> {
        let descriptor = self.descriptor.filter(|_| self.has(HAS_NO_DATA))?;
        let bits = u64::from_le_bytes(descriptor[NO_DATA..].as_chunks().0[lane]);
        let single = f64::from(f64::from_bits(bits) as f32);
        Some(if self.field.dtype == F32 { single.to_bits() } else { bits })
    }

    /// The value that means no data in its first lane.
    pub(super) fn no_data(&self) -> Option<f64> {
        let bits = self.no_data_bits(0)?;
        let stored = match self.field.dtype {
            F32 | F64 => f64::from_bits(bits),
            I8 | I16 | I32 | I64 => bits as i64 as f64,
            _ => bits as f64,
        };
        Some(self.field.units.first().map_or(stored, |units| units.value(stored)))
    }

    pub(super) fn note(&self) -> String {
        self.descriptor.map(|descriptor| text(&descriptor[160..])).unwrap_or_default()
    }
}

/// The extra bytes of a file's records, with names that no other field has. From a descriptor that
/// makes no sense on, they are plain bytes.
pub(super) fn extras(container: &Container, report: &mut Report) -> Result<Vec<Extra>> {
    let (standard, mut end) = standard_of(&container.header)?;
    let len = container.header.get(POINT_LEN);
    let mut extras = Vec::new();
    let mut names = Taken::default();
    standard.iter().for_each(|field| drop(names.claim(&field.name, NAME_BYTES)));
    let descriptors = container.find(DESCRIPTORS).flat_map(|data| data.as_chunks().0);
    for (index, descriptor) in descriptors.enumerate() {
        // Some writers drop extra bytes and keep their description.
        if end == len {
            break;
        }
        let Some(mut field) = describe(descriptor, end).filter(|field| field.end() <= len) else {
            report.remark(format_args!(
                "the extra bytes {} have an unknown type or end past their record, so the last {} of each point are read as plain bytes",
                excerpt(&text(&descriptor[4..][..NAME_BYTES])),
                len - end
            ));
            break;
        };
        end = field.end();
        if field.width > 0 {
            field.name = names.claim(&field.name, usize::MAX);
            extras.push(Extra { field, descriptor: Some(*descriptor), index });
            crate::records::check_field_count(extras.len())?;
        }
    }
    if end < len {
        let field = Field::new(&names.claim("extra_bytes", NAME_BYTES), U8, len - end, end);
        extras.push(Extra { field, descriptor: None, index: 0 });
    }
    Ok(extras)
}

fn describe(descriptor: &Descriptor, start: usize) -> Option<Field> {
    let kind = usize::from(descriptor[TYPE]);
    let options = descriptor[OPTIONS];
    let name = text(&descriptor[4..][..NAME_BYTES]);
    let Some(kind) = kind.checked_sub(1) else {
        return Some(Field::new(&name, U8, options.into(), start));
    };
    if kind >= 30 {
        return None;
    }
    let mut field = Field::new(&name, EXTRA_TYPES[kind % 10], kind / 10 + 1, start);
    let stated = |bit: u8, at: usize| {
        let value = f64::from_le_bytes(descriptor[at..].as_chunks().0[0]);
        (options & bit != 0 && value.is_normal()).then_some(value)
    };
    let units = (0..field.width).map(|lane| Units {
        scale: stated(0x08, 112 + 8 * lane).unwrap_or(1.0),
        offset: stated(0x10, 136 + 8 * lane).unwrap_or(0.0),
    });
    if units.clone().any(|units| units != Units { scale: 1.0, offset: 0.0 }) {
        field.units = units.collect();
    }
    Some(field)
}
