//! Functions of two values.

use super::prelude::*;

#[derive(Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Binary {
    Add,
    Subtract,
    Multiply,
    Divide,
    Maximum,
    Minimum,
    Greater,
    GreaterEqual,
}

pub(super) fn check(node: &mut Node<'_, '_>) -> Checked<Binary> {
    let function = node.field("function")?;
    let widths = node.widths::<2>()?;
    let adds = function == Binary::Add && widths[0] == widths[1];
    let role = if adds { Role::Add } else { Role::Plain };
    Ok((function, Shape::RowWise(broadcast(&widths)?), Needs::Nothing, role))
}

impl Operator for Binary {
    fn run(&self, context: &mut Context<'_>) -> strewn::Result<()> {
        let left = &context.view(0)?;
        let right = &context.view(1)?;
        let exec = context.exec;
        let shape = context.shape();
        let mut out = context.view_mut()?;
        let operation = match self {
            Self::Add => strided::Binary::Add,
            Self::Subtract => strided::Binary::Subtract,
            Self::Multiply => strided::Binary::Multiply,
            Self::Divide => strided::Binary::Divide,
            Self::Maximum => strided::Binary::Maximum,
            Self::Minimum => strided::Binary::Minimum,
            Self::Greater => strided::Binary::Greater,
            Self::GreaterEqual => strided::Binary::GreaterEqual,
        };
        if !matches!(self, Self::Greater | Self::GreaterEqual) {
            return strided::binary(operation, left, right, &mut out, exec);
        }
        let mut flags = Vec::new();
        memory::reserve(&mut flags, shape[0] * shape[1])?;
        flags.resize(shape[0] * shape[1], false);
        let mut flags = ViewMut::new(&mut flags, &shape)?;
        strided::binary(operation, left, right, &mut flags, exec)?;
        strided::copy(&flags.view(), &mut out, exec)
    }
}
