//! Where each attribute lies in a point record.

use strewn::DType::{self, F32, F64, I8, I16, I32, I64, U8, U16, U32, U64};

use super::container::{Container, text};
use crate::error::{Result, ensure, malformed};

/// A name, a type, and for a bit field its mask. A mask's byte ends with the field that has bit 7.
type Layout = &'static [(&'static str, DType, u8)];
const WHOLE: u8 = 0xff;

const LEGACY: Layout = &[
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
const EXTENDED: Layout = &[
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
const TIME: Layout = &[("gps_time", F64, WHOLE)];
const COLOUR: Layout = &[("red", U16, WHOLE), ("green", U16, WHOLE), ("blue", U16, WHOLE)];
const INFRARED: Layout = &[("nir", U16, WHOLE)];
const WAVEFORM: Layout = &[
    ("wavepacket_index", U8, WHOLE),
    ("wavepacket_offset", U64, WHOLE),
    ("wavepacket_size", U32, WHOLE),
    ("return_point_wave_location", F32, WHOLE),
    ("x_t", F32, WHOLE),
    ("y_t", F32, WHOLE),
    ("z_t", F32, WHOLE),
];

/// What follows the position in each point format.
const FORMATS: [&[Layout]; 11] = [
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
const POSITION_BYTES: usize = 12;

/// The types of extra bytes, by their number less one.
const EXTRA_TYPES: [DType; 10] = [U8, I8, U16, I16, U32, I32, U64, I64, F32, F64];
const DESCRIPTOR_BYTES: usize = 192;

pub(super) struct Field {
    pub(super) name: String,
    pub(super) dtype: DType,
    pub(super) width: usize,
    pub(super) start: usize,
    /// The bits that it has of a single byte.
    pub(super) mask: u8,
    /// The scale and offset of each of its values, if it is stored in units.
    pub(super) transform: Option<([f64; 3], [f64; 3])>,
}

impl Field {
    fn new(name: &str, dtype: DType, width: usize, start: usize) -> Self {
        Self { name: name.to_owned(), dtype, width, start, mask: WHOLE, transform: None }
    }

    pub(super) fn size(&self) -> usize {
        self.width * self.dtype.size()
    }
}

/// Every field of the file's records but the position. All lie inside a record.
pub(super) fn of(container: &Container<'_>) -> Result<Vec<Field>> {
    let (format, len) = (container.point_format(), container.record_len());
    let layouts = FORMATS.get(usize::from(format));
    let layouts =
        layouts.ok_or_else(|| malformed!("point format {format} is not one of 0 to 10"))?;
    let (mut fields, mut end) = (Vec::new(), POSITION_BYTES);
    for &(name, dtype, mask) in layouts.iter().copied().flatten() {
        fields.push(Field { mask, ..Field::new(name, dtype, 1, end) });
        end += if mask & 0x80 != 0 { dtype.size() } else { 0 };
    }
    ensure!(end <= len, "records have {len} bytes, but point format {format} needs {end}");
    // Some writers drop the extra bytes and keep their description.
    let descriptors = container.record("LASF_Spec", 4).filter(|_| end < len).unwrap_or_default();
    for descriptor in descriptors.as_chunks().0 {
        let field = describe(descriptor, end)?;
        end += field.size();
        ensure!(end <= len, "the extra bytes '{}' end past a record of {len} bytes", field.name);
        fields.extend((field.width > 0).then_some(field));
    }
    if end < len {
        fields.push(Field::new("extra_bytes", U8, len - end, end));
    }
    Ok(fields)
}

fn describe(descriptor: &[u8; DESCRIPTOR_BYTES], start: usize) -> Result<Field> {
    let (kind, options, name) =
        (usize::from(descriptor[2]), descriptor[3], text(&descriptor[4..36]));
    let Some(kind) = kind.checked_sub(1) else {
        return Ok(Field::new(&name, U8, options.into(), start));
    };
    ensure!(kind < 30, "the extra bytes '{name}' have the unknown type {}", kind + 1);
    let triple = |bit: u8, at: usize| {
        let numbers = descriptor[at..].as_chunks().0;
        (options & bit != 0).then(|| [0, 1, 2].map(|lane| f64::from_le_bytes(numbers[lane])))
    };
    let (scale, offset) = (triple(0x08, 112), triple(0x10, 136));
    let transform =
        scale.or(offset).map(|_| (scale.unwrap_or([1.0; 3]), offset.unwrap_or([0.0; 3])));
    Ok(Field { transform, ..Field::new(&name, EXTRA_TYPES[kind % 10], kind / 10 + 1, start) })
}
