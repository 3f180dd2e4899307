//! Labels and scores whole surveys with a saved model, in memory that does not follow their size.
//!
//! Each file is read into spatial bins on disk, labelled block by block with the context that the
//! network needs, and read again to be written with its labels. A [`Job`] writes files, and
//! [`evaluate`] scores them. Both hide withheld points and noise, and convert units.
//!
//! ```no_run
//! use std::ops::ControlFlow;
//! use std::path::Path;
//!
//! use strewn::exec::ThreadPool;
//! use strewn_model::Model;
//! use strewn_survey::{Inputs, Observer, Options, Stage, evaluate};
//!
//! struct Print;
//!
//! impl Observer for Print {
//!     fn warn(&self, path: &Path, message: &str) {
//!         eprintln!("{}: {message}", path.display());
//!     }
//!
//!     fn progress(&self, _: Stage, _file: usize, _share: f64) -> ControlFlow<()> {
//!         ControlFlow::Continue(())
//!     }
//! }
//!
//! let pool = ThreadPool::new(4)?;
//! let (model, inputs) = (Model::open("model.safetensors", &pool)?, Inputs::find(&["tiles"])?);
//! let scores = evaluate(&model, &inputs.files, &Options::default(), &Print, &pool)?;
//! println!("{:?}", scores.confusion.miou());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod bins;
mod blocks;
mod catalog;
mod census;
mod cloud;
mod codes;
mod coverage;
mod crops;
mod describe;
mod destinations;
mod error;
mod evaluate;
mod gather;
mod inputs;
mod labelled;
mod ledger;
mod lens;
mod metrics;
mod network;
mod options;
mod pipeline;
mod points;
mod quantize;
mod scratch;
mod segment;
mod source;
mod units;

pub use cloud::{CloudCodes, Viewing, label_cloud};
pub use codes::{Changes, Confidence};
pub use describe::{Description, describe};
pub use error::{Error, Result};
pub use evaluate::{Evaluation, FileScore, evaluate};
pub use inputs::Inputs;
pub use metrics::{Confusion, Scores};
pub use options::{Observer, Options, Stage};
pub use quantize::{Quantized, quantize};
pub use segment::{Delivery, Job, Receiver, Written};
pub use units::Units;
pub use {
    bins::Area,
    crops::{Anchor, Crops, Holdings},
    points::Points,
};
