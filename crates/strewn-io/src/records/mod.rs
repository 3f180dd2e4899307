//! Records of a fixed size, which every binary format is made of, to and from columns.

mod form;
mod lanes;
mod layout;
mod pack;
mod unpack;

pub(crate) use form::Form;
pub(crate) use lanes::join_lanes;
pub(crate) use layout::*;
pub(crate) use pack::{Packer, Values};
pub(crate) use unpack::{Block, block_rows, decode_blocks, read};
