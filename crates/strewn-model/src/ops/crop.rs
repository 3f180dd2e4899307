//! The sites within a margin of a tile's core, which a segmenter adds to a program.

use super::prelude::*;

#[derive(Debug)]
pub(super) struct Crop(Margin);

impl Operator for Crop {
    fn run(&self, context: &mut Context<'_>) -> strewn::Result<()> {
        context.make_fewer(&context.sources[0].inside(context.core.padded(&self.0), context.exec)?)
    }
}

impl Step {
    /// The step that crops these sites, whose number is `id`, and comes right after them.
    pub(crate) fn crop(&self, id: Id, margin: Margin) -> Self {
        Self { sites: id + 1, ..self.follower(id, Crop(margin), Needs::CoreRows, Reach::SameSite) }
    }
}
