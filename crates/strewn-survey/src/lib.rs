//! Runs a row of stages over whole surveys, in memory that does not follow their size.
//!
//! Each file is read into spatial bins on disk. Every [`Stage`] of a [`Pipeline`] then adds
//! attributes to one [`Block`] of bins at a time, which comes with a buffer of the points around
//! it. An [`Output`] gets the file again, in order, with those attributes.
//!
//! With a saved model as the stage, a [`Job`] writes labelled files and [`evaluate`] scores them.
//!
//! ```no_run
//! use strewn::exec::ThreadPool;
//! use strewn_model::Model;
//! use strewn_survey::{Inputs, Options, Silent, evaluate};
//!
//! let pool = ThreadPool::new(4)?;
//! let model = Model::open("model.safetensors", &pool)?;
//! let inputs = Inputs::find(&["tiles"])?;
//! let scores = evaluate(&model, &inputs.files, None, &Options::default(), &Silent, &pool)?;
//! println!("{:?}", scores.confusion.miou());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod cloud;
mod crops;
mod describe;
mod error;
mod evaluate;
mod inputs;
mod loss;
mod observer;
mod outputs;
mod picture;
mod pipeline;
mod points;
mod quantize;
mod report;
mod segment;
pub mod simulate;
mod stages;
mod surface;
pub mod terrain;
mod tiles;

pub use cloud::{CloudCodes, label_cloud};
pub use crops::{Anchor, Crops, FileSummary};
pub use describe::{Description, describe};
pub use error::{Error, Result};
pub use evaluate::{Evaluation, FileScore, evaluate};
pub use inputs::{Inputs, Options, Statistics, Survey, Units};
pub use loss::Truth;
pub use observer::{Observer, Phase, Silent};
pub use outputs::{Changes, Confidence, Confusion, Output, OutputOptions, Part, Parts};
pub use outputs::{GroundScores, Scores, Written};
pub use picture::{Colour, Picture, class_colour, code_colours};
pub use pipeline::Pipeline;
pub use points::{Area, Attributes, CONFIDENCE, LABEL, Points};
pub use quantize::{Quantized, quantize};
pub use segment::{HeightTask, Job};
pub use stages::{HEIGHT, Network, Stage, Terrain, Vegetation};
pub use surface::{Heights, RasterKind, RasterOptions, Rasters};
pub use tiles::{Block, Grid};
