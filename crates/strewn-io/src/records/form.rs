//! The names, types and order of a file's columns, which a file that replaces it keeps.

use std::collections::HashMap;

use strewn::DType;

use super::layout::{Field, Layout, require_axes};
use super::pack::Packer;
use crate::error::{Result, excerpt};
use crate::names::{AXES, Taken};
use crate::numbers::Limits;
use crate::report::Report;

/// Each field as its file declared it, under the name that it is read as. The default has none.
#[derive(Default)]
pub(crate) struct Form(HashMap<String, Field>);

impl Form {
    /// `read` are the `declared` fields with their names decoded.
    pub(crate) fn of(declared: &[Field], read: Vec<Field>) -> Result<Self> {
        let axes = require_axes(&read.iter().map(|field| &field.name).collect::<Vec<_>>())?;
        let others = Layout::of_named(read, 0, false)?.fields.into_iter().map(|field| field.name);
        let indices = axes.into_iter().chain((0..declared.len()).filter(|at| !axes.contains(at)));
        let names = AXES.map(str::to_owned).into_iter().chain(others);
        Ok(Self(names.zip(indices.map(|index| declared[index].clone())).collect()))
    }

    pub(crate) fn dtype(&self, name: &str) -> Option<DType> {
        self.0.get(name).map(|field| field.dtype)
    }

    /// Puts the fields that it knows as they were, as far as their values allow. The others follow,
    /// under the names that `spell` gives them if those are free in `taken`.
    ///
    /// `keeps_float` leaves the positions their declared type though it lacks some of their digits,
    /// which text holds all the same.
    pub(crate) fn arrange<'a>(
        &self,
        packer: Packer<'a>,
        keeps_float: bool,
        mut taken: Taken,
        spell: impl Fn(&str) -> (String, bool),
        report: &mut Report,
    ) -> Packer<'a> {
        let declared =
            |field: &Field| self.0.get(&field.name).filter(|old| old.width == field.width);
        let mut arranged = Packer { is_big_endian: packer.is_big_endian, ..Packer::default() };
        let mut fields = packer.fields;
        fields.sort_by_key(|(field, _)| declared(field).map_or(usize::MAX, |old| old.start));
        for (mut field, values) in fields {
            let is_axis = AXES.contains(&field.name.as_str());
            if let Some(old) = declared(&field) {
                let fits = |lane| values.lane(lane).misfit(Limits::of(old.dtype)).is_none();
                if (is_axis && keeps_float && old.dtype.is_float()) || (0..field.width).all(fits) {
                    field.dtype = old.dtype;
                }
                field.name.clone_from(&old.name);
                taken.claim(&old.name, usize::MAX);
            } else if !is_axis {
                let (word, reads_back) = spell(&field.name);
                let free = taken.claim(&word, MAX_NAME_BYTES);
                if free != word || !reads_back {
                    let name = excerpt(&field.name);
                    let free = excerpt(&free);
                    report.remark(format_args!("{name} is written as {free}"));
                }
                field.name = free;
            }
            arranged.append(field, values);
        }
        arranged
    }
}

/// Open3D's reader of PLY takes no longer word.
const MAX_NAME_BYTES: usize = 255;
