//! The elements besides the vertices, such as a mesh's faces. The metadata keeps their values in
//! little-endian form, to be written back around the same vertices.

use std::io::Write;

use super::body::Body;
use super::header::{Element, Header};
use crate::cloud::{Cloud, Metadata};
use crate::error::{Result, excerpt};
use crate::options::Encoding;
use crate::records::IS_NATIVE_BIG;

fn key(index: usize) -> String {
    format!("ply.element.{index}")
}

pub(super) fn describe(element: &Element) -> String {
    format!("the {} of {}", element.count, excerpt(&element.name))
}

/// Takes all of an element from `body` into the cloud's metadata.
pub(super) fn keep(
    body: &mut Body<'_>,
    index: usize,
    element: &Element,
    notes: &mut Cloud<'_>,
) -> Result<()> {
    let start = body.clone();
    let mut values = Vec::new();
    // A line of text may have values that are not declared, or hold several of the element.
    let outcome = body.convert(element, Encoding::Binary, true, &mut values);
    let has_more = match outcome {
        Err(_) if matches!(body, Body::Ascii { .. }) => {
            (*body, values) = (start, Vec::new());
            body.convert(element, Encoding::Binary, false, &mut values)?
        }
        outcome => outcome?,
    };
    if has_more {
        notes.omit(format_args!(
            "values of {} that the header does not declare",
            excerpt(&element.name)
        ));
    }
    notes.metadata.insert(key(index), values);
    Ok(())
}

/// Each element that was kept, with its place among all and its values.
pub(super) fn kept<'a>(
    header: &'a Header,
    metadata: &'a Metadata,
) -> impl Iterator<Item = (usize, &'a Element, &'a [u8])> {
    let elements = header.elements.iter().enumerate();
    elements.filter_map(|(index, element)| Some((index, element, &metadata.get(&key(index))?[..])))
}

pub(super) fn write(
    file: &mut dyn Write,
    element: &Element,
    values: &[u8],
    encoding: Encoding,
) -> Result<()> {
    if encoding == Encoding::Binary {
        return Ok(file.write_all(values)?);
    }
    let mut body = Body::Binary { rest: values, swaps: IS_NATIVE_BIG };
    let mut bytes = Vec::new();
    body.convert(element, encoding, false, &mut bytes)?;
    Ok(file.write_all(&bytes)?)
}
