//! Groups along one axis of an array of any shape, seen as groups of rows.

use std::borrow::Cow;

use bytemuck::Pod;

use super::gather::gather_runs;
use super::key_source::{KeySource, Unchecked};
use super::scatter::scatter_by;
use super::{Keys, Output, Reduction, Segments, check_indices, gather, reduce};
use crate::error::{Error, Result, ensure};
use crate::exec::{self, Chunks, Executor};
use crate::rows::check_row_count;
use crate::{Element, Index, Rows, RowsMut, memory};

/// How integers describe the groups along an axis.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Form {
    /// The group of each position, in any order.
    Index,
    /// The group of each position, ascending.
    SortedIndex,
    /// Where each group starts, and where the last one ends.
    Pointers,
}

impl Form {
    /// Lines up the shape of an index with the `shape` of the array whose `axis` it divides. A
    /// vector lies along that axis; any other index starts at the first. Each axis of the result
    /// is either the array's or 1, except that pointers have a length of their own.
    ///
    /// # Errors
    /// [`Error::Shape`] if there is no such axis, or the index does not broadcast.
    pub fn align(self, index_shape: &[usize], shape: &[usize], axis: usize) -> Result<Vec<usize>> {
        ensure!(axis < shape.len(), Shape, "shape {shape:?} has no axis {axis}");
        let mut aligned = vec![1; if index_shape.len() == 1 { axis } else { 0 }];
        aligned.extend(index_shape);
        aligned.resize(shape.len().max(aligned.len()), 1);
        let fits = |at: usize| match self {
            Self::Pointers if at == axis => true,
            Self::Pointers if at > axis => aligned[at] == 1,
            _ => aligned[at] == 1 || aligned[at] == shape[at],
        };
        let name = if self == Self::Pointers { "indptr" } else { "index" };
        ensure!(
            aligned.len() == shape.len() && (0..shape.len()).all(fits),
            Shape,
            "{name} has shape {index_shape:?}, which does not broadcast to {shape:?} along axis {axis}"
        );
        Ok(aligned)
    }
}

/// The positions along one axis of a contiguous array, divided into groups.
///
/// The array is seen as a matrix whose rows each lie in one group: the trailing axes over which
/// the index is constant make up a row. The reduced array is a matrix of the same width.
///
/// ```
/// use strewn::segment::{Form, Output, Partition, Reduction};
/// use strewn::{Rows, RowsMut, exec::Serial};
///
/// // Sum the columns of a 2 by 3 array into 2.
/// let plan = Partition::new(Form::Index, &[1, 0, 1], &[3], &[2, 3], 1, 2, &Serial)?;
/// let array = [1, 2, 3, 10, 20, 30];
/// let mut sums = [0; 4];
/// let source = Rows::new(&array, plan.rows(), plan.width())?;
/// let output = Output::new(RowsMut::new(&mut sums, plan.groups(), plan.width())?);
/// plan.reduce(source, Reduction::Sum, output, &Serial)?;
/// assert_eq!(sums, [2, 4, 20, 40]);
/// # Ok::<(), strewn::Error>(())
/// ```
#[derive(Debug)]
pub struct Partition<'a> {
    members: Members<'a>,
    /// Positions along the axis.
    len: usize,
    /// Rows at each position, which is more than one if the index varies over later axes.
    lanes: usize,
    width: usize,
}

#[derive(Debug)]
enum Members<'a> {
    Keyed(Box<dyn KeySource + 'a>),
    Runs(Segments<'static>),
}

impl<'a> Partition<'a> {
    /// Divides `axis` of an array of `shape` into `groups` groups, by a contiguous index and its
    /// shape, which broadcast as [`Form::align`] says.
    ///
    /// # Errors
    /// [`Error::Shape`] if the index does not broadcast. [`Error::Argument`] if it is out of the
    /// order that its form promises; one that varies over later axes may be in any order.
    /// [`Error::Overflow`] for more than [`MAX_ROWS`](crate::MAX_ROWS) rows or groups. An index out
    /// of range is refused either here or by each use, before that writes anything.
    pub fn new<I: Index>(
        form: Form,
        index: &'a [I],
        index_shape: &[usize],
        shape: &[usize],
        axis: usize,
        groups: usize,
        exec: &dyn Executor,
    ) -> Result<Self> {
        let aligned = form.align(index_shape, shape, axis)?;
        let held = index.len();
        let len = shape[axis];
        ensure!(held == product(&aligned), Shape, "{held} indices are not shape {index_shape:?}");
        let list_of_batch = broadcast_places(&aligned[..axis], &shape[..axis])?;
        let varying = aligned[axis + 1..].iter().rposition(|&len| len != 1);
        let row_axis = axis + 1 + varying.map_or(0, |last| last + 1);
        let mut lanes = 1;
        let mut width = product(&shape[axis + 1..]);
        let is_plain = varying.is_none() && aligned[axis] == len;
        let members = match form {
            Form::Pointers => {
                let count = aligned[axis];
                let batches = &list_of_batch;
                let spanned = count.saturating_sub(1);
                ensure!(
                    spanned == groups,
                    Shape,
                    "indptr has {spanned} groups, but needs {groups}"
                );
                Members::Runs(match count {
                    0 => Segments::from_pointers(&[0], batches.len().saturating_mul(len), exec)?,
                    _ => Segments::from_pointer_lists(index, count, batches, len, exec)?,
                })
            }
            Form::SortedIndex if is_plain => Members::Runs(Segments::from_sorted_lists(
                index,
                len,
                &list_of_batch,
                groups,
                exec,
            )?),
            _ if is_plain && list_of_batch.len() == 1 => {
                check_row_count("rows", len)?;
                check_row_count("groups", groups)?;
                Members::Keyed(Box::new(Unchecked { index, groups }))
            }
            _ if is_plain => {
                let keys = Keys::new(index, groups, exec)?;
                Members::Keyed(Box::new(Keys { list_of_batch, len, ..keys }.within_limits()?))
            }
            _ => {
                check_indices("index", index, groups, exec)?;
                let stride = product(&aligned[axis + 1..]);
                let mut places = vec![0];
                if !is_repeated(index, stride, exec) {
                    let later = axis + 1..row_axis;
                    places = broadcast_places(&aligned[later.clone()], &shape[later])?;
                    (lanes, width) = (places.len(), product(&shape[row_axis..]));
                }
                let lists = product(&aligned[..axis]);
                let positions = [lists, len, aligned[axis], stride];
                let lists = lane_keys(index, positions, &places, groups, exec)?;
                let len = len * lanes;
                let groups = groups * lanes;
                Members::Keyed(Box::new(
                    Keys { lists, list_of_batch, len, groups }.within_limits()?,
                ))
            }
        };
        Ok(Self { members, len, lanes, width })
    }

    /// The number of rows in the array.
    pub fn rows(&self) -> usize {
        match &self.members {
            Members::Keyed(keys) => keys.sizes().all_rows(),
            Members::Runs(runs) => runs.source_rows(),
        }
    }

    /// The number of rows in the reduced array.
    pub fn groups(&self) -> usize {
        match &self.members {
            Members::Keyed(keys) => keys.sizes().all_groups(),
            Members::Runs(runs) => runs.groups(),
        }
    }

    /// The number of values in a row of either array.
    pub fn width(&self) -> usize {
        self.width
    }

    /// The group of each row.
    ///
    /// # Errors
    /// [`Error::Argument`] if the groups were found as runs, which [`Form::Index`] never does.
    /// [`Error::Index`] for an index out of range.
    pub fn keys(&self, exec: &dyn Executor) -> Result<Cow<'_, Keys>> {
        match &self.members {
            Members::Keyed(keys) => keys.checked(exec),
            Members::Runs(_) => Err(Error::Argument("these groups have no keys".into())),
        }
    }

    /// Reduces each group. An argument is a position along the axis, or its length for none.
    ///
    /// # Errors
    /// [`Error::Shape`] if the operands disagree in rows or width, and [`Error::Index`] for an
    /// index out of range.
    pub fn reduce<T: Element>(
        &self,
        source: Rows<'_, T>,
        reduction: Reduction,
        mut output: Output<'_, T>,
        exec: &dyn Executor,
    ) -> Result<()> {
        source.expect_shape("the source", self.rows(), self.width)?;
        let mut arguments = output.arguments.take();
        let output = Output { arguments: arguments.as_deref_mut(), ..output };
        match &self.members {
            Members::Keyed(keys) => scatter_by(source, &**keys, reduction, output, exec)?,
            Members::Runs(runs) => reduce(source, runs, reduction, output, exec)?,
        }
        if let Some(arguments) = arguments.filter(|_| self.rows() != self.len) {
            self.rows_to_positions(arguments, exec);
        }
        Ok(())
    }

    fn rows_to_positions(&self, arguments: &mut [i64], exec: &dyn Executor) {
        let none = self.rows() as i64;
        let lanes = self.lanes as u32;
        let len = self.len as u32;
        exec::for_each_chunk_mut(exec, arguments, Chunks::GRAIN, |_, arguments| {
            for row in arguments {
                *row = i64::from(if *row == none { len } else { *row as u32 / lanes % len });
            }
        });
    }

    /// Copies each group's row of `source` to its rows of `out`. Pointers may leave rows out of
    /// every group, and those stay as they are.
    ///
    /// # Errors
    /// As for [`Self::reduce`].
    pub fn gather<T: Pod>(
        &self,
        source: Rows<'_, T>,
        out: RowsMut<'_, T>,
        exec: &dyn Executor,
    ) -> Result<()> {
        self.spread(source, false, out, exec)
    }

    /// As [`Self::gather`], but rows in no group become zero.
    ///
    /// # Errors
    /// As for [`Self::reduce`].
    pub fn gather_or_zero<T: Pod>(
        &self,
        source: Rows<'_, T>,
        out: RowsMut<'_, T>,
        exec: &dyn Executor,
    ) -> Result<()> {
        self.spread(source, true, out, exec)
    }

    fn spread<T: Pod>(
        &self,
        source: Rows<'_, T>,
        clears: bool,
        out: RowsMut<'_, T>,
        exec: &dyn Executor,
    ) -> Result<()> {
        source.expect_shape("the source", self.groups(), self.width)?;
        match &self.members {
            Members::Keyed(keys) => gather(source, &*keys.checked(exec)?, out, exec),
            // SAFETY: these segments come from ascending pointers or a sorted index.
            Members::Runs(runs) => unsafe { gather_runs(source, runs, clears, out, exec) },
        }
    }
}

fn product(lengths: &[usize]) -> usize {
    lengths.iter().fold(1, |total, &len| total.saturating_mul(len))
}

/// For each position of `shape` in row-major order, its place in an array that broadcasts to it.
fn broadcast_places(from: &[usize], shape: &[usize]) -> Result<Vec<u32>> {
    let count = product(shape);
    check_row_count("rows", count)?;
    let mut places = memory::zeros::<u32>(count)?;
    let mut filled = count.min(1);
    let mut stride = 1;
    for (&own, &len) in from.iter().zip(shape).rev().filter(|_| count > 0) {
        let step = if own == 1 { 0 } else { stride };
        for at in filled..filled * len {
            places[at] = places[at - filled] + step;
        }
        (filled, stride) = (filled * len, stride * own as u32);
    }
    Ok(places)
}

/// Whether each run of `stride` indices is one value, as in a vector that was tiled over channels.
fn is_repeated<I: Index>(index: &[I], stride: usize, exec: &dyn Executor) -> bool {
    if stride <= 1 {
        return stride == 1;
    }
    let chunks = Chunks::of_size(index.len(), stride * Chunks::GRAIN.div_ceil(stride));
    let is_constant = |run: &[I]| run.iter().fold(true, |all, &key| all & (key == run[0]));
    let check = |chunk| index[chunks.range(chunk)].chunks(stride).all(is_constant);
    exec::try_map(exec, chunks.count(), |chunk| check(chunk).then_some(()).ok_or(())).is_ok()
}

/// Keys for an index that also varies after the reduced axis. Each of the `len` positions of a list
/// is then split into lanes: rows with groups of their own. The index has shape (`lists`, `held`,
/// `stride`), and `places` gives each lane's place on its last axis.
fn lane_keys<I: Index>(
    index: &[I],
    [lists, len, held, stride]: [usize; 4],
    places: &[u32],
    groups: usize,
    exec: &dyn Executor,
) -> Result<Vec<u32>> {
    let lanes = places.len();
    check_row_count("rows", product(&[lists.max(1), len, lanes]))?;
    check_row_count("groups", groups.saturating_mul(lanes))?;
    let mut keys = memory::zeros::<u32>(product(&[lists, len, lanes]))?;
    let chunks = Chunks::by_cost(lists.saturating_mul(len), lanes);
    exec::for_each_chunk_mut(exec, &mut keys, chunks.size() * lanes, |chunk, keys| {
        for (position, keys) in chunks.range(chunk).zip(keys.chunks_exact_mut(lanes)) {
            let own = if held == len { position } else { position / len };
            let index = &index[own * stride..][..stride];
            for (lane, (key, &place)) in keys.iter_mut().zip(places).enumerate() {
                *key = (index[place as usize].into() as usize * lanes + lane) as u32;
            }
        }
    });
    Ok(keys)
}
