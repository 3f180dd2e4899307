//! What the export assumed, checked in each run.

use super::prelude::*;

pub(super) struct Check {
    message: String,
}

impl Operator for Check {
    const NAME: &CStr = c"Check";
    const INPUTS: &[Input] = &[required("condition", BOOL)];
    const OUTPUTS: &[Type] = &[BOOL];

    fn new(node: &Node) -> Result<Self> {
        Ok(Self { message: node.text(c"message")? })
    }

    fn run(&self, context: &Context) -> Result<()> {
        ensure!(!context.input::<u8>("condition")?.values.contains(&0), "{}", self.message);
        context.write(&[], &[1u8])
    }
}
