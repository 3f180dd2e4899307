//! What a model file holds. `docs/model-format.md` is the specification.

mod container;
mod graph;
mod task;

pub(crate) use container::{Contents, parse, read};
pub use container::{Tensor, Tensors, Values, encode, layer_tensors, terrain_file};
pub(crate) use graph::{Dense, Graph, NamedOutput, Reduction};
pub use task::{Class, Task, Training, Unit};
