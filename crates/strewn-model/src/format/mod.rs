//! What a model file holds. `docs/model-format.md` is the specification.

mod container;
mod graph;
mod task;

pub(crate) use container::{Contents, read};
pub use container::{FORMAT_VERSION, Tensor, Tensors, Values, encode};
pub(crate) use graph::{Binary, Graph, Node, Op, Reduction, Unary};
pub use task::{Class, Task, Training, Unit};
