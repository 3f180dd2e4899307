//! Runs a trained sparse network without Python.
//!
//! A model is one safetensors file, written by `strewn.export`: the weights, the graph, and
//! perhaps a [`Task`] that says how a point cloud becomes the network's input and its output
//! becomes labels. [`Model::open`] checks all of it, folds batch norm into the convolutions, and
//! packs their weights once.
//!
//! ```
//! use strewn::{Rows, exec::Serial};
//! use strewn_model::{Model, Workspace, no_progress};
//!
//! # let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/version-1.safetensors");
//! let model = Model::open(path, &Serial)?;
//! let coordinates = [0, 4, 4, 1, 0, 5, 4, 1]; // a batch number and three axes
//! let features = [0.0, 0.3, 0.5, 0.2, 0.9, 0.5];
//! let outputs = model.run(
//!     Rows::new(&features, 2, model.channels())?,
//!     Rows::new(&coordinates, 2, 1 + model.dimension())?,
//!     &mut Workspace::default(),
//!     &mut no_progress,
//!     &Serial,
//! )?;
//! assert_eq!(outputs[0].features().rows(), 2);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod error;
pub mod features;
mod format;
mod model;
mod ops;
mod plans;
mod program;
mod progress;
mod quantize;
mod ready;
mod runtime;
mod segment;
mod sites;
mod tiling;

pub use error::{Error, FORMAT_VERSION, Result};
pub use format::{
    Class, Task, Tensor, Tensors, Training, Unit, Values, encode, layer_tensors, terrain_file,
};
pub use model::Model;
pub use progress::{Progress, no_progress};
pub use quantize::Calibration;
pub use ready::{AIRBORNE, read_model};
pub use runtime::{Output, Workspace};
pub use segment::{Labels, Request, Segmenter, Tiles};
