//! A reduction of the rows in each cell.

use super::gather::gather;
use super::prelude::*;
use super::voxels::Voxels;

#[derive(Debug)]
pub(super) struct Reduce(Reduction, f32);

pub(super) fn check(node: &mut Node<'_, '_>) -> Checked<Reduce> {
    let reduction = node.field("reduction")?;
    node.keep_dtype()?;
    let empty = node.empty(reduction)?;
    let width = node.moves(Kind::Any, Kind::Cells)?;
    let [features, cells] = node.exactly()?;
    let steps = node.steps;
    let is_of_points = node.lies_on(features, Kind::Points).is_ok();
    let are_its_own = (&*steps[cells].op as &dyn Any).is::<Voxels>()
        && steps[cells].inputs == [steps[features].sites];
    let role = match reduction {
        Reduction::First if !is_of_points => Role::ReadsOrder,
        Reduction::Max if empty == 0.0 || are_its_own => Role::Max,
        _ => Role::Plain,
    };
    let fits =
        node.dtype == Dtype::Float || (node.dtype == Dtype::UInt8 && matches!(role, Role::Max));
    ensure!(fits, Format, "in int8 it takes only the maximum of unsigned values, with no `empty`");
    Ok((Reduce(reduction, empty), Shape::Placed(width, Reach::OwnCell), Needs::Children, role))
}

impl Operator for Reduce {
    fn run(&self, context: &mut Context<'_>) -> strewn::Result<()> {
        let cells = context.plan().cells();
        let exec = context.exec;
        if let Features::Int8(input) = context.inputs[0] {
            max_uint8(input, &cells.parents, context.int8_out().into_data(), exec);
            return Ok(());
        }
        let input = context.input(0);
        if self.0 == Reduction::First {
            return gather(input, &cells.firsts(exec)?, context.out(), exec);
        }
        let (reduction, out) = destination(self.0, self.1, context.out());
        let edges = match &cells.fine {
            Some(fine) => Segments::from_edges(fine, &cells.coarse, None, exec)?,
            // A scatter sums chunks of the rows, whose ends depend on how many there are.
            None if context.fixed_order => Segments::from_keys(&cells.coarse, exec)?,
            None => return segment::scatter(input, &cells.coarse, reduction, out, exec),
        };
        segment::reduce(input, &edges, reduction, out, exec)
    }
}

/// A row is one or two vectors, so each task may as well look through all rows for its own.
fn max_uint8(input: Rows<'_, i8>, parents: &[i32], out: &mut [i8], exec: &dyn exec::Executor) {
    let width = input.width();
    let share = (out.len() / width).div_ceil(exec.threads().min(8)).max(1);
    exec::for_each_chunk_mut(exec, out, share * width, |chunk, out| {
        out.fill(0);
        for (row, &parent) in parents.iter().enumerate() {
            let own = (parent as usize).wrapping_sub(chunk * share);
            if own < out.len() / width {
                let held = bytemuck::cast_slice_mut::<_, u8>(&mut out[own * width..][..width]);
                let (blocks, rest) = held.as_chunks_mut::<16>();
                let (given, last) = bytemuck::cast_slice::<_, u8>(input.row(row)).as_chunks::<16>();
                for (block, given) in blocks.iter_mut().zip(given) {
                    *block = std::array::from_fn(|at| block[at].max(given[at]));
                }
                rest.iter_mut().zip(last).for_each(|(most, &byte)| *most = byte.max(*most));
            }
        }
    });
}
