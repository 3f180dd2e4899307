//! Runs a kernel, or a caller's closure, over a plan.

use std::slice;

use super::plan::{MAX_OPERANDS, Plan};
use super::stage::{Port, Stage};
use super::tiles::{TILE_BYTES, Tile, walk};
use super::view::{Scalar, View, ViewMut};
use crate::error::{Result, ensure};
use crate::exec::Executor;

/// Consecutive workloads of a plan, with each operand's elements as a plain slice.
///
/// In a [reduction](Plan::reduction), they all belong to one output element, so each output's slice
/// has length 1. Otherwise every slice has the same length.
#[derive(Debug)]
pub struct Run<'a> {
    plan: &'a Plan,
    operands: &'a [*mut u8],
    len: usize,
    accumulates: bool,
    is_final: bool,
}

impl<'a> Run<'a> {
    /// The elements of an input.
    ///
    /// # Panics
    /// If there is no such input, or it holds another type.
    pub fn input<T: Scalar>(&self, input: usize) -> &'a [T] {
        // SAFETY: the operand is `len` aligned elements of this type, which nothing writes.
        unsafe {
            slice::from_raw_parts(self.address(self.plan.outputs.saturating_add(input)), self.len)
        }
    }

    /// The elements of the first output, which hold their current values.
    ///
    /// # Panics
    /// If there is no output, or it holds another type.
    pub fn output<T: Scalar>(&mut self) -> &mut [T] {
        // SAFETY: the borrow of `self` rules out a second slice.
        unsafe { self.written(0) }
    }

    /// The elements of both outputs.
    ///
    /// # Panics
    /// If there are not two outputs, or they hold other types.
    pub fn outputs<A: Scalar, B: Scalar>(&mut self) -> (&mut [A], &mut [B]) {
        // SAFETY: as in `output`, and two mutable views never overlap.
        unsafe { (self.written(0), self.written(1)) }
    }

    /// Whether an earlier run has begun this one's output element.
    pub fn accumulates(&self) -> bool {
        self.accumulates
    }

    /// Whether no later run adds to this one's output element.
    pub fn is_final(&self) -> bool {
        self.is_final
    }

    fn address<T: Scalar>(&self, operand: usize) -> *mut T {
        let dtype = self.plan.layouts.get(operand).expect("the plan has no such operand").dtype();
        assert!(dtype == T::TYPE, "the operand is {dtype}, not {}", T::TYPE);
        self.operands[operand].cast()
    }

    /// # Safety
    /// No other slice of this output may be alive.
    unsafe fn written<T: Scalar>(&self, output: usize) -> &'a mut [T] {
        assert!(output < self.plan.outputs, "the plan has no output {output}");
        let len = if self.plan.reduced > 0 { 1 } else { self.len };
        // SAFETY: the output is `len` aligned elements of this type, which only this thread has.
        unsafe { slice::from_raw_parts_mut(self.address(output), len) }
    }
}

impl Plan {
    /// Calls `work` on [`Run`]s that cover each workload once.
    ///
    /// Whatever the layouts, `work` sees aligned slices, so its loops can vectorise. Runs that
    /// share an output element come in order on one thread, and others come in parallel. Where one
    /// run ends and the next begins does not depend on the thread count. An output element with no
    /// workloads, as in a sum over an empty axis, is left as it is.
    ///
    /// # Errors
    /// [`Error::Shape`](crate::Error::Shape) if the views' layouts are not the plan's.
    pub fn run(
        &self,
        inputs: &[&View<'_>],
        outputs: &mut [&mut ViewMut<'_>],
        exec: &dyn Executor,
        work: impl Fn(&mut Run<'_>) + Sync,
    ) -> Result<()> {
        self.run_erased(inputs, outputs, exec, &work)
    }

    fn run_erased(
        &self,
        inputs: &[&View<'_>],
        outputs: &mut [&mut ViewMut<'_>],
        exec: &dyn Executor,
        work: &(dyn Fn(&mut Run<'_>) + Sync),
    ) -> Result<()> {
        let written = outputs.iter().map(|output| output.operand());
        let views: Vec<&View<'_>> = written.chain(inputs.iter().copied()).collect();
        let layouts: Vec<_> = views.iter().map(|view| view.layout().clone()).collect();
        ensure!(
            (outputs.len(), &layouts) == (self.outputs, &self.layouts),
            Shape,
            "the plan is for outputs and inputs {:?}, not {:?}",
            self.layouts.split_at(self.outputs),
            layouts.split_at(outputs.len())
        );
        let ports: Vec<_> = views.iter().map(|view| Port::new(view, view.dtype())).collect();
        self.in_parallel(exec, &|piece| {
            // SAFETY: the views have the plan's layouts, and pieces share no output element.
            unsafe {
                piece.stage_tiles(&ports, self.outputs, true, &mut |operands, tile| {
                    piece.show(&ports, operands, tile, work);
                });
            }
        });
        Ok(())
    }

    /// Calls `work` on a staged tile: once, or in a reduction once for each output element.
    ///
    /// # Safety
    /// `operands` must be those that [`Self::stage_tiles`] gives for this tile and these ports.
    unsafe fn show(
        &self,
        ports: &[Port],
        operands: &[*mut u8],
        tile: &Tile,
        work: &dyn Fn(&mut Run<'_>),
    ) {
        let reduced = 0..self.reduced;
        let len = match self.reduced {
            0 => tile.len(),
            _ => tile.extents[reduced.clone()].iter().product(),
        };
        let accumulates = self.accumulates || reduced.clone().any(|at| tile.corner[at] > 0);
        let reaches_end = |at: usize| tile.corner[at] + tile.extents[at] == self.axes[at].len;
        let is_final = self.is_final && reduced.into_iter().all(reaches_end);
        let mut row = [std::ptr::null_mut(); MAX_OPERANDS];
        for element in 0..tile.len() / len {
            for (operand, port) in ports.iter().enumerate() {
                let skipped = if operand < self.outputs { element } else { element * len };
                row[operand] = operands[operand].wrapping_add(skipped * port.used_size());
            }
            work(&mut Run { plan: self, operands: &row, len, accumulates, is_final });
        }
    }

    /// Calls `visit` on each tile with every operand packed, and then stores the outputs.
    ///
    /// # Safety
    /// The plan's offsets must be those of elements of `ports`. No other thread may use the
    /// elements of the first `outputs` ports, and no input may overlap them unless it is
    /// [`Port::aliased`].
    pub(super) unsafe fn stage_tiles(
        &self,
        ports: &[Port],
        outputs: usize,
        reads_outputs: bool,
        visit: &mut dyn FnMut(&[*mut u8], &Tile),
    ) {
        let widest = ports.iter().map(Port::widest_size).max().unwrap_or(1);
        let steps = self.tile_shape(ports.len(), TILE_BYTES / widest);
        let capacity = steps.iter().product();
        let mut stages: Vec<_> = ports.iter().map(|&port| Stage::new(port, capacity)).collect();
        let mut operands = [std::ptr::null_mut(); MAX_OPERANDS];
        walk(&self.axes, &steps, self.starts, &mut |tile| {
            let tile_copy = |stage: &Stage, operand: usize| {
                let skipped = if operand < outputs { self.reduced } else { 0 };
                stage.tile_copy(tile.dims(operand).skip(skipped), tile.ahead(operand))
            };
            for (operand, stage) in stages.iter_mut().enumerate() {
                let offset = tile.offsets[operand];
                let tile_copy = tile_copy(stage, operand);
                operands[operand] = if operand < outputs && !reads_outputs {
                    stage.target(offset, &tile_copy)
                } else {
                    // SAFETY: the tile is part of the plan, and no larger than `capacity`.
                    unsafe { stage.load(offset, &tile_copy) }
                };
            }
            visit(&operands[..ports.len()], tile);
            for (operand, stage) in stages[..outputs].iter_mut().enumerate() {
                // SAFETY: as above, and the elements are this thread's.
                unsafe {
                    stage.store(
                        tile.offsets[operand],
                        &tile_copy(stage, operand),
                        operands[operand],
                    )
                };
            }
        });
    }
}
