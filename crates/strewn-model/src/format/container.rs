//! The safetensors file around a model.

use std::collections::BTreeMap;
use std::io::Read;

use bytemuck::Pod;
use safetensors::Dtype;
use safetensors::tensor::{Metadata, TensorInfo};
use serde::de::DeserializeOwned;
use serde_json::json;
use strewn::memory;

use super::{Graph, Task};
use crate::error::{Error, FORMAT_VERSION, Result, ensure, one_line};

const FORMAT_NAME: &str = "strewn-model";
const MAX_HEADER_BYTES: u64 = 32 << 20;

/// A model's tensors, by name.
pub type Tensors = BTreeMap<String, Tensor>;

/// A row-major array in a model file.
#[derive(Debug, Clone, PartialEq)]
pub struct Tensor {
    /// The length of each axis.
    pub shape: Vec<usize>,
    /// As many values as the shape has places.
    pub values: Values,
}

/// The values of a [`Tensor`].
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Values {
    /// Weights.
    F32(Vec<f32>),
    /// Kernel offsets and column numbers.
    I32(Vec<i32>),
    /// The weights of a quantized model.
    I8(Vec<i8>),
}

/// A file's parts. They are intact, but have not been checked against each other.
pub(crate) struct Contents {
    pub(crate) version: u64,
    pub(crate) graph: Graph,
    pub(crate) task: Option<Task>,
    pub(crate) tensors: Tensors,
    pub(crate) graph_text: String,
    pub(crate) task_text: Option<String>,
    pub(crate) checksum: String,
}

impl Contents {
    /// The file of the terrain network, which the task names among the tensors.
    pub(crate) fn terrain(&self) -> Result<Option<&[u8]>> {
        let Some(name) = self.task.as_ref().and_then(|task| task.terrain.as_ref()) else {
            return Ok(None);
        };
        match self.tensors.get(name).map(|tensor| &tensor.values) {
            Some(Values::I8(bytes)) => Ok(Some(bytemuck::cast_slice(bytes))),
            _ => Err(Error::Format(format!("the terrain network {name:?} is not an I8 tensor"))),
        }
    }
}

impl Values {
    fn native(&self) -> (&'static str, &[u8]) {
        match self {
            Self::F32(values) => ("F32", bytemuck::cast_slice(values)),
            Self::I32(values) => ("I32", bytemuck::cast_slice(values)),
            Self::I8(values) => ("I8", bytemuck::cast_slice(values)),
        }
    }

    /// Hands the little-endian bytes to `sink`, piece by piece.
    fn write(&self, mut sink: impl FnMut(&[u8])) {
        let words: &[u32] = match self {
            Self::F32(values) => bytemuck::cast_slice(values),
            Self::I32(values) => bytemuck::cast_slice(values),
            Self::I8(values) => return sink(bytemuck::cast_slice(values)),
        };
        let mut piece = [0; 1024];
        for words in words.chunks(piece.len()) {
            piece.iter_mut().zip(words).for_each(|(to, word)| *to = word.to_le());
            sink(bytemuck::cast_slice(&piece[..words.len()]));
        }
    }
}

/// Depends on the tensors' names and not on their places, so any tool may rewrite the file.
fn checksum(graph: &str, task: Option<&str>, tensors: &Tensors) -> String {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(graph.as_bytes());
    hasher.update(task.unwrap_or_default().as_bytes());
    tensors.values().for_each(|tensor| tensor.values.write(|bytes| hasher.update(bytes)));
    format!("{:08x}", hasher.finalize())
}

/// The bytes of a model file, from the JSON of its graph and task. They are not checked: pass them
/// to [`Model::from_bytes`](crate::Model::from_bytes) for that.
///
/// # Errors
/// [`Error::Kernel`] if the bytes cannot be allocated.
pub fn encode(graph: &str, task: Option<&str>, tensors: &Tensors) -> Result<Vec<u8>> {
    // The safetensors crate writes metadata in hash order; here equal models give equal files.
    let mut header = json!({"__metadata__": {
        "format": FORMAT_NAME,
        "format_version": FORMAT_VERSION.to_string(),
        "graph": graph,
        "checksum": checksum(graph, task, tensors),
    }});
    if let Some(task) = task {
        header["__metadata__"]["task"] = task.into();
    }
    let mut end = 0;
    // Int8 tensors go last, so that every tensor is aligned.
    let mut ordered = Vec::from_iter(tensors);
    ordered.sort_by_key(|(_, tensor)| matches!(tensor.values, Values::I8(_)));
    for &(name, Tensor { shape, values }) in &ordered {
        let (dtype, bytes) = values.native();
        let start = end;
        end += bytes.len();
        header[name] = json!({"dtype": dtype, "shape": shape, "data_offsets": [start, end]});
    }
    let header = header.to_string();
    let padded = header.len().next_multiple_of(8);
    let mut bytes = Vec::new();
    memory::reserve(&mut bytes, 8 + padded + end)?;
    bytes.extend((padded as u64).to_le_bytes().into_iter().chain(header.bytes()));
    bytes.resize(8 + padded, b' ');
    ordered.iter().for_each(|(_, tensor)| tensor.values.write(|piece| bytes.extend(piece)));
    Ok(bytes)
}

/// Reads a file of `len` bytes. Nothing is allocated for what the file does not really hold.
pub(crate) fn read(source: &mut dyn Read, len: u64) -> Result<Contents> {
    let (header, rest) = read_header(source, len)?;
    let entry = |key: &str| Some(header.metadata().as_ref()?.get(key)?.as_str());
    let required = |key: &str| {
        entry(key).ok_or_else(|| Error::Format(format!("the model's metadata has no '{key}'")))
    };
    ensure!(
        entry("format") == Some(FORMAT_NAME),
        Format,
        "this safetensors file is not a strewn model: write one with strewn.export"
    );
    let version = required("format_version")?;
    let version = match version.parse() {
        Ok(known @ 1..=FORMAT_VERSION) => known,
        Ok(later @ 1..) => return Err(Error::Version(later)),
        _ => return Err(Error::Format(format!("{version:?} is not a format version"))),
    };
    let needed = header.data_len() as u64;
    ensure!(
        rest == needed,
        Format,
        "the model is {}: its tensors take {needed} bytes, but the file has {rest}",
        if rest < needed { "truncated" } else { "corrupt" }
    );

    let mut infos: Vec<_> = header.tensors().into_iter().collect();
    infos.sort_by_key(|(_, info)| info.data_offsets);
    let mut tensors = Tensors::new();
    for (name, info) in infos {
        let values = match info.dtype {
            Dtype::F32 => Values::F32(read_words(source, info)?),
            Dtype::I32 => Values::I32(read_words(source, info)?),
            Dtype::I8 => {
                let mut values = memory::zeros(info.data_offsets.1 - info.data_offsets.0)?;
                source.read_exact(bytemuck::cast_slice_mut(&mut values))?;
                Values::I8(values)
            }
            other => {
                return Err(Error::Format(format!(
                    "the tensor {name:?} is {other}, not F32 or I32 (or I8, if it is quantized)"
                )));
            }
        };
        tensors.insert(name, Tensor { shape: info.shape.clone(), values });
    }
    let graph = required("graph")?;
    let task = entry("task");
    let checksum = checksum(graph, task, &tensors);
    ensure!(
        entry("checksum").is_none_or(|stored| stored == checksum),
        Format,
        "the model is corrupt: its contents do not match its checksum"
    );
    let graph_text = graph.into();
    let task_text = task.map(String::from);
    let task = task.map(|text| parse("task", text.as_bytes())).transpose()?;
    Ok(Contents {
        checksum,
        version,
        graph: parse("graph", graph.as_bytes())?,
        task,
        tensors,
        graph_text,
        task_text,
    })
}

/// A model's tensors, each under the name `LAYER.FIELD` of every node that uses it. The file's own
/// names are arbitrary, and equal tensors share one.
///
/// # Errors
/// If `bytes` is not an intact model of a known version.
pub fn layer_tensors(bytes: &[u8]) -> Result<Tensors> {
    let Contents { graph, tensors, .. } = read(&mut &*bytes, bytes.len() as u64)?;
    let mut named = Tensors::new();
    for node in &graph.nodes {
        for (field, value) in &node.fields {
            if let Some(tensor) = value.as_str().and_then(|name| tensors.get(name)) {
                named.insert(format!("{}.{field}", node.layer), tensor.clone());
            }
        }
    }
    Ok(named)
}

/// The file of a model's terrain network, if it has one.
///
/// # Errors
/// If `bytes` is not an intact model of a known version.
pub fn terrain_file(bytes: &[u8]) -> Result<Option<Vec<u8>>> {
    Ok(read(&mut &*bytes, bytes.len() as u64)?.terrain()?.map(memory::copied).transpose()?)
}

/// The header, and the number of bytes after it.
fn read_header(source: &mut dyn Read, len: u64) -> Result<(Metadata, u64)> {
    let mut start = [0; 9];
    ensure!(len >= 10, Format, "the model is truncated: the file has only {len} bytes");
    source.read_exact(&mut start)?;
    let [size @ .., brace] = start;
    let size = u64::from_le_bytes(size);
    ensure!(
        brace == b'{' && (2..1 << 32).contains(&size),
        Format,
        "this is not a safetensors file: write a model with strewn.export"
    );
    ensure!(
        size <= len - 8,
        Format,
        "the model is truncated: its header takes {size} bytes, but the file has {len}"
    );
    ensure!(
        size <= MAX_HEADER_BYTES,
        Format,
        "the model's header takes {size} bytes, but the limit is {MAX_HEADER_BYTES}"
    );
    let mut text = memory::zeros(size as usize)?;
    text[0] = brace;
    source.read_exact(&mut text[1..])?;
    Ok((parse("header", &text)?, len - 8 - size))
}

fn read_words<T: Pod>(source: &mut dyn Read, info: &TensorInfo) -> Result<Vec<T>> {
    let mut values = memory::zeros::<T>((info.data_offsets.1 - info.data_offsets.0) / 4)?;
    source.read_exact(bytemuck::cast_slice_mut(&mut values))?;
    let words: &mut [u32] = bytemuck::cast_slice_mut(&mut values);
    words.iter_mut().for_each(|word| *word = u32::from_le(*word));
    Ok(values)
}

pub(crate) fn parse<T: DeserializeOwned>(part: &str, text: &[u8]) -> Result<T> {
    serde_json::from_slice(text).map_err(|cause| {
        Error::Format(format!("the model's {part} is corrupt: {}", one_line(cause)))
    })
}
