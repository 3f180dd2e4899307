//! What a reader did not take from a file, or a writer could not put in one.

use std::fmt::Display;

use crate::error::printable;

/// What a user should be told about a file that was read or written. Each entry is one line.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Report {
    /// What was left out, such as "37 bytes after the points". Any of these keeps a cloud from
    /// replacing the file that it came from.
    pub omissions: Vec<String>,
    /// What was odd or was changed, with nothing lost.
    pub remarks: Vec<String>,
    /// Whether the file that is written replaces the one that was read.
    pub(crate) is_in_place: bool,
}

fn add(entries: &mut Vec<String>, entry: impl Display) {
    let entry = printable(entry);
    if !entries.contains(&entry) {
        entries.push(entry);
    }
}

impl Report {
    /// Adds an omission, unless it is there.
    pub fn omit(&mut self, what: impl Display) {
        add(&mut self.omissions, what);
    }

    /// Adds a remark, unless it is there.
    pub fn remark(&mut self, what: impl Display) {
        add(&mut self.remarks, what);
    }

    /// Adds all that another report holds.
    pub fn merge(&mut self, other: &Self) {
        other.omissions.iter().for_each(|what| self.omit(what));
        other.remarks.iter().for_each(|what| self.remark(what));
    }

    /// A message for each omission, and then for each remark.
    pub fn warnings(&self) -> Vec<String> {
        let omissions = self.omissions.iter().map(|what| format!("left out: {what}"));
        omissions.chain(self.remarks.iter().cloned()).collect()
    }
}
