//! Gives a chunk of point formats 6 to 10 new classes and more extra bytes, without decoding it.
//!
//! Each field is a layer of its own, and no layer depends on the classes or on an extra byte. The
//! chunk is its first record, its number of points, each layer's size, and then the layers.

use std::io;

use laz::encoders::ArithmeticEncoder;
use laz::las::v3::LasExtraByteCompressor;
use laz::models::{ArithmeticModel, ArithmeticModelBuilder};
use laz::record::LayeredFieldCompressor;

use super::header::unsigned;

/// What a change starts with, a byte each. The new extra bytes follow.
pub(super) const CONTEXT: [&str; 4] =
    ["classification", "return_number", "number_of_returns", "scanner_channel"];
const CLASS_LAYER: usize = 2;
/// The class's place in a record.
const CLASS_BYTE: usize = 16;

/// A chunk whose sizes were checked.
pub(super) struct LayeredChunk<'a> {
    first: &'a [u8],
    pub(super) count: usize,
    layers: Vec<&'a [u8]>,
}

impl<'a> LayeredChunk<'a> {
    /// Takes the chunk at the start of `bytes`, whose layers start after `preamble_len`.
    pub(super) fn take(
        bytes: &mut &'a [u8],
        record_len: usize,
        preamble_len: usize,
    ) -> Option<Self> {
        let (first, numbers) = bytes.split_off(..preamble_len)?.split_at(record_len);
        let mut numbers = numbers.chunks_exact(4).map(unsigned);
        let count = numbers.next().filter(|&count| count > 0)?;
        let layers = numbers.map(|len| bytes.split_off(..len)).collect::<Option<_>>()?;
        Some(Self { first, count, layers })
    }

    /// The chunk with a change of `change_len` bytes for each point.
    pub(super) fn rewrite(&self, changes: &[u8], change_len: usize) -> io::Result<Vec<u8>> {
        let classes = class_layer(changes, change_len)?;
        let mut layers = self.layers.clone();
        layers[CLASS_LAYER] = &classes;
        let len: usize = layers.iter().map(|layer| 4 + layer.len()).sum();
        let mut chunk = Vec::with_capacity(self.first.len() + 4 + len);
        chunk.extend_from_slice(self.first);
        chunk[CLASS_BYTE] = changes[0];
        let mut extras = extra_layers(&mut chunk, changes, change_len)?;
        chunk.extend((self.count as u32).to_le_bytes());
        chunk.extend(layers.iter().flat_map(|layer| (layer.len() as u32).to_le_bytes()));
        extras.write_layers_sizes(&mut chunk)?;
        layers.iter().for_each(|layer| chunk.extend_from_slice(layer));
        extras.write_layers(&mut chunk)?;
        Ok(chunk)
    }
}

/// A class is coded by the one before it in its scanner channel, and by whether its point is its
/// pulse's only return. A layer in which nothing changes is empty.
fn class_layer(changes: &[u8], change_len: usize) -> io::Result<Vec<u8>> {
    let mut points = changes.chunks_exact(change_len);
    if points.clone().all(|point| point[0] == changes[0]) {
        return Ok(Vec::new());
    }
    let mut encoder = ArithmeticEncoder::new(Vec::new());
    let mut models: Vec<Option<ArithmeticModel>> = (0..4 * 64).map(|_| None).collect();
    let mut previous = changes[0];
    let mut last_in_channel = [None; 4];
    points.next().inspect(|first| last_in_channel[usize::from(first[3] & 3)] = Some(previous));
    for point in points {
        let channel = usize::from(point[3] & 3);
        // A channel that is new starts from the point before it.
        let last = last_in_channel[channel].replace(point[0]).unwrap_or(previous);
        let is_single = point[1] == 1 && point[2] <= 1;
        let model =
            &mut models[64 * channel + 2 * usize::from(last & 0x1f) + usize::from(is_single)];
        let build = || ArithmeticModelBuilder::new(256).with_compression(true).build();
        encoder.encode_symbol(model.get_or_insert_with(build), point[0].into())?;
        previous = point[0];
    }
    encoder.done()?;
    Ok(encoder.into_inner())
}

/// Codes the new extra bytes, of which the first point's go to `chunk` as they are.
fn extra_layers(
    chunk: &mut Vec<u8>,
    changes: &[u8],
    change_len: usize,
) -> io::Result<Box<dyn LayeredFieldCompressor<Vec<u8>>>> {
    let count = change_len - CONTEXT.len();
    let mut coder: Box<dyn LayeredFieldCompressor<_>> =
        Box::new(LasExtraByteCompressor::new(count));
    let mut previous = None;
    for point in changes.chunks_exact(change_len).filter(|_| count > 0) {
        let channel = usize::from(point[3] & 3);
        let bytes = &point[CONTEXT.len()..];
        match previous.replace(channel) {
            None => coder.init_first_point(chunk, bytes, &mut channel.clone())?,
            // Version 3 names the channel only where it changes.
            Some(last) if last == channel => coder.compress_field_with(bytes, &mut 0)?,
            Some(_) => coder.compress_field_with(bytes, &mut channel.clone())?,
        }
    }
    Ok(coder)
}
