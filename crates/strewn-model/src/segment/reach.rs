//! The receptive field, and a program that computes no more of a tile's overlap than it needs.
//!
//! A core starts and ends on every grid of the network. So how far beyond it a value must be right
//! is the same for all tiles, and follows exactly from walking the graph backward.

use crate::ops::{Id, Needs, Reach, Role, Step};
use crate::program::{POINTS, Program};
use crate::tiling::Margin;

/// The grid of a value's rows. Points count as the voxels of stride one that hold them.
pub(super) fn grid(program: &Program, value: Id) -> [i32; 3] {
    program.steps[value].stride[..].try_into().unwrap_or([1; 3])
}

/// Which rows of its input of this number a step reads.
fn reach(step: &Step, number: usize) -> Reach {
    let is_residual = number > 0 && matches!(step.role, Role::Gemm(_) | Role::Int8Gemm);
    if is_residual { Reach::SameRows } else { step.reach }
}

/// The first step whose rows may depend on the whole cloud.
pub(super) fn global(program: &Program) -> Option<&Step> {
    program.live().map(|(_, step)| step).find(|step| matches!(step.reach, Reach::Whole))
}

/// On each axis the least common multiple of the strides, or 2³¹, which no cloud spans.
pub(super) fn alignment(program: &Program) -> [i64; 3] {
    let common = |a: i64, b: i64| {
        let mut divisor = a;
        let mut rest = b;
        while rest > 0 {
            (divisor, rest) = (rest, divisor % rest);
        }
        (a / divisor * b).min(1 << 31)
    };
    let grids = program.live().map(|(id, _)| grid(program, id));
    grids
        .fold([1; 3], |all, grid| [0, 1, 2].map(|axis| common(all[axis], grid[axis].max(1).into())))
}

/// For each step, where around a core its rows must be right for the outputs to be right in it.
/// No step is [`global`].
pub(super) fn margins(program: &Program) -> Vec<Margin> {
    let mut margins = vec![None::<Margin>; program.steps.len()];
    program.outputs.iter().for_each(|&output| margins[output] = Some(Margin::default()));
    for (id, step) in program.live().rev() {
        let own = margins[id].unwrap_or_default();
        let read = step.inputs.iter().enumerate().map(|(number, &input)| {
            let grids = [step.sites, input].map(|at| grid(program, at).map(i64::from));
            (input, behind(own, reach(step, number), grids))
        });
        for (input, margin) in read.chain([(step.sites, own)]) {
            margins[input] = Some(margins[input].map_or(margin, |known| known.union(margin)));
        }
    }
    margins.into_iter().map(Option::unwrap_or_default).collect()
}

/// The margin of the input rows that a step's rows within `margin` read. The `grids` are those of
/// the step and of the input.
fn behind(margin: Margin, reach: Reach, grids: [[i64; 3]; 2]) -> Margin {
    Margin([0, 1, 2].map(|axis| {
        let [own, source] = grids.map(|grid| grid[axis]);
        let [back, on] = match reach {
            Reach::SameRows | Reach::Whole => return margin.0[axis],
            Reach::SameSite => [0, 1],
            Reach::Kernel(offsets) => offsets.0[axis],
            Reach::OwnCell => [0, own],
            Reach::AdjacentCells => [-own, own],
            Reach::Parent => [1 - source, 1],
            Reach::Corners => [1 - source, source + 1],
        };
        let down = |at: i64, size: i64| at.div_euclid(size) * size;
        let [start, end] = margin.0[axis];
        // The step's outermost sites, measured from the core's start and from its end.
        let first = -down(-start, own);
        let last = down(end - 1, own);
        [-down(-first - back, source), last + on]
    }))
}

/// The same program, with the steps that reach at most half as far as their sites moved to a
/// cropped copy of those. In a U-Net that is the decoder, which takes most of the time and memory.
pub(super) fn cropped(program: &Program, margins: &[Margin]) -> Program {
    let is_near = |id: Id, step: &Step| {
        !step.is_sites()
            && !matches!(step.needs, Needs::Input)
            && 2 * margins[id].reach() < margins[step.sites].reach()
    };
    let mut crops = vec![None::<Margin>; program.steps.len()];
    for (id, step) in program.live().filter(|(id, step)| is_near(*id, step)) {
        crops[step.sites] = Some(crops[step.sites].unwrap_or(margins[id]).union(margins[id]));
    }

    let mut new = Program { steps: Vec::new(), outputs: Vec::new(), ..*program };
    let mut numbers = vec![POINTS; program.steps.len()];
    for (id, old) in program.live() {
        let mut step = old.clone();
        step.inputs.iter_mut().for_each(|input| *input = numbers[*input]);
        // A set's cropped copy comes right after it.
        step.sites = numbers[old.sites] + usize::from(is_near(id, old));
        if old.is_sites() {
            step.sites = new.steps.len();
        }
        for (number, input) in step.inputs.iter_mut().enumerate() {
            if matches!(reach(old, number), Reach::SameRows)
                && new.steps[*input].sites != step.sites
            {
                *input = new.push_gather(*input, step.sites);
            }
        }
        numbers[id] = new.steps.len();
        new.steps.push(step);
        if let Some(margin) = crops[id] {
            new.steps.push(old.crop(numbers[id], margin));
        }
    }
    new.outputs = program.outputs.iter().map(|&output| numbers[output]).collect();
    new
}
