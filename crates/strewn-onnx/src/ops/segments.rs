//! Reductions over groups along an axis, with torch_scatter's conventions, and their transposes.

use strewn::Element;
use strewn::segment::{self, Form, Keys, Output, Partition, Reduction, Segments};

use super::prelude::*;

const INDEX: Input = required("index", INT64);
const SIZE: Input = optional("size", INT64);

/// The most groups that an index may ask for, since a table of them is written.
fn groups(count: u64) -> Result<usize> {
    let most = strewn::MAX_ROWS;
    ensure!(count <= most as u64, "{count} groups are more than the limit of {most}");
    Ok(count as usize)
}

/// The input `size`, or else as many groups as the index needs.
fn size_or_needed(index: &[i64], context: &Context) -> Result<usize> {
    match context.optional("size")? {
        Some(size) => groups(size.count()? as u64),
        None => groups(segment::groups_needed(index, context)),
    }
}

/// How an index divides one axis.
struct Division {
    axis: usize,
    form: Form,
}

impl Division {
    fn new(node: &Node) -> Result<Self> {
        let known = [("index", Form::Index), ("coo", Form::SortedIndex), ("csr", Form::Pointers)];
        Ok(Self { axis: node.count(c"axis", 0)?, form: node.choice(c"form", &known)? })
    }

    fn length(&self, shape: &[usize]) -> Result<usize> {
        ensure!(self.axis < shape.len(), "shape {shape:?} has no axis {}", self.axis);
        Ok(shape[self.axis])
    }

    /// The shape of an output with `length` along the axis, or else that of `initial`.
    fn shape<T: Value>(
        &self,
        src: &Tensor<'_, T>,
        initial: Option<&Tensor<'_, T>>,
        length: impl FnOnce() -> Result<usize>,
    ) -> Result<Vec<usize>> {
        self.length(&src.shape)?;
        let mut shape = src.shape.clone();
        shape[self.axis] = initial.map_or_else(length, |initial| self.length(&initial.shape))?;
        let given = initial.map_or(&shape, |initial| &initial.shape);
        ensure!(*given == shape, "initial has shape {given:?}, but needs {shape:?}");
        Ok(shape)
    }

    fn partition<'a>(
        &self,
        index: &Tensor<'a, i64>,
        shape: &[usize],
        groups: usize,
        context: &Context,
    ) -> Result<Partition<'a>> {
        Partition::new(self.form, index.values, &index.shape, shape, self.axis, groups, context)
    }
}

/// With `ARGUMENTS` it also gives where each minimum or maximum was.
pub(super) struct Reduce<T, const ARGUMENTS: bool> {
    division: Division,
    reduction: Reduction,
    element: PhantomData<T>,
}

impl<T: Element + Value, const ARGUMENTS: bool> Operator for Reduce<T, ARGUMENTS> {
    const NAME: &CStr = if ARGUMENTS { c"GroupExtreme" } else { c"GroupReduce" };
    const INPUTS: &[Input] = &[required("src", T::TYPE), INDEX, SIZE, optional("initial", T::TYPE)];
    const OUTPUTS: &[Type] = if ARGUMENTS { &[T::TYPE, INT64] } else { &[T::TYPE] };

    fn new(node: &Node) -> Result<Self> {
        let known = [
            ("min", Reduction::Min),
            ("max", Reduction::Max),
            ("sum", Reduction::Sum),
            ("mean", Reduction::Mean),
            ("mul", Reduction::Product),
        ];
        let reduction = node.choice(c"reduction", if ARGUMENTS { &known[..2] } else { &known })?;
        Ok(Self { division: Division::new(node)?, reduction, element: PhantomData })
    }

    fn run(&self, context: &Context) -> Result<()> {
        let src = context.input::<T>("src")?;
        let index = context.input::<i64>("index")?;
        let initial = context.optional::<T>("initial")?;
        let is_pointers = self.division.form == Form::Pointers;
        let shape = self.division.shape(&src, initial.as_ref(), || match index.shape.last() {
            Some(pointers) if is_pointers => Ok(pointers.saturating_sub(1)),
            _ => size_or_needed(index.values, context),
        })?;
        let plan =
            self.division.partition(&index, &src.shape, shape[self.division.axis], context)?;
        let values = context.output::<T>(&shape)?;
        if let Some(initial) = &initial {
            values.copy_from_slice(initial.values);
        }
        let is_empty = src.values.is_empty();
        let is_product = self.reduction == Reduction::Product;
        let reduction = if is_product && is_empty { Reduction::Sum } else { self.reduction };
        let mut out = Output::new(RowsMut::new(values, plan.groups(), plan.width())?);
        out.arguments = ARGUMENTS.then(|| context.output(&shape)).transpose()?;
        out.accumulate = initial.is_some() && (!is_pointers || is_empty);
        out.floor = self.division.form == Form::Index;
        if is_pointers {
            out.unbounded = if reduction == Reduction::Max { T::LOWEST } else { T::HIGHEST };
        }
        plan.reduce(Rows::new(src.values, plan.rows(), plan.width())?, reduction, out, context)
    }
}

pub(super) struct Spread<T>(Division, PhantomData<T>);

impl<T: Element + Value> Operator for Spread<T> {
    const NAME: &CStr = c"GroupGather";
    const INPUTS: &[Input] = &[required("src", T::TYPE), INDEX, SIZE, optional("initial", T::TYPE)];
    const OUTPUTS: &[Type] = &[T::TYPE];

    fn new(node: &Node) -> Result<Self> {
        Ok(Self(Division::new(node)?, PhantomData))
    }

    fn run(&self, context: &Context) -> Result<()> {
        let Self(division, _) = self;
        let src = context.input::<T>("src")?;
        let index = context.input::<i64>("index")?;
        let initial = context.optional::<T>("initial")?;
        let shape =
            division.shape(&src, initial.as_ref(), || match context.optional("size")? {
                Some(size) => groups(size.count()? as u64),
                None if division.form == Form::Pointers => {
                    groups(segment::groups_needed(index.values, context).saturating_sub(1))
                }
                None => Ok(index.shape.last().copied().unwrap_or(1)),
            })?;
        let plan = division.partition(&index, &shape, src.shape[division.axis], context)?;
        let values = context.output::<T>(&shape)?;
        if let Some(initial) = &initial {
            values.copy_from_slice(initial.values);
        }
        let out = RowsMut::new(values, plan.rows(), plan.width())?;
        let gather = if initial.is_some() { Partition::gather } else { Partition::gather_or_zero };
        gather(&plan, Rows::new(src.values, plan.groups(), plan.width())?, out, context)
    }
}

#[derive(Clone, Copy)]
enum Statistic {
    Softmax,
    LogSoftmax,
    LogSumExp,
    Deviations,
}

pub(super) struct GroupStatistic {
    division: Division,
    statistic: Statistic,
    eps: f32,
}

impl Operator for GroupStatistic {
    const NAME: &CStr = c"GroupStatistic";
    const INPUTS: &[Input] = &[required("src", FLOAT), INDEX, SIZE];
    const OUTPUTS: &[Type] = &[FLOAT];

    fn new(node: &Node) -> Result<Self> {
        let known = [
            ("softmax", Statistic::Softmax),
            ("log_softmax", Statistic::LogSoftmax),
            ("logsumexp", Statistic::LogSumExp),
            ("deviations", Statistic::Deviations),
        ];
        let division = Division { axis: node.count(c"axis", 0)?, form: Form::Index };
        Ok(Self {
            division,
            statistic: node.choice(c"statistic", &known)?,
            eps: node.float(c"eps")?,
        })
    }

    fn run(&self, context: &Context) -> Result<()> {
        let src = context.input::<f32>("src")?;
        let index = context.input::<i64>("index")?;
        let reduced = self.division.shape(&src, None, || size_or_needed(index.values, context))?;
        let plan =
            self.division.partition(&index, &src.shape, reduced[self.division.axis], context)?;
        let keys = &*plan.keys(context)?;
        let values = Rows::new(src.values, plan.rows(), plan.width())?;
        let each_value = || RowsMut::new(context.output(&src.shape)?, plan.rows(), plan.width());
        let each_group = || RowsMut::new(context.output(&reduced)?, plan.groups(), plan.width());
        match self.statistic {
            Statistic::Softmax => segment::softmax(values, keys, each_value()?, context),
            Statistic::LogSoftmax => {
                segment::log_softmax(values, keys, self.eps, each_value()?, context)
            }
            Statistic::LogSumExp => {
                segment::log_sum_exp(values, keys, self.eps, each_group()?, context)
            }
            Statistic::Deviations => {
                segment::squared_deviations(values, keys, each_group()?, context)
            }
        }
    }
}

pub(super) struct EdgeSum(Reduction);

impl Operator for EdgeSum {
    const NAME: &CStr = c"EdgeSum";
    const INPUTS: &[Input] = &[
        required("src", FLOAT),
        required("sources", INT64),
        required("targets", INT64),
        optional("weights", FLOAT),
        SIZE,
    ];
    const OUTPUTS: &[Type] = &[FLOAT];

    fn new(node: &Node) -> Result<Self> {
        Ok(Self(if node.flag(c"mean")? { Reduction::Mean } else { Reduction::Sum }))
    }

    fn run(&self, context: &Context) -> Result<()> {
        let src = context.rows::<f32>("src")?;
        let sources = context.input::<i64>("sources")?.vector()?;
        let targets = context.input::<i64>("targets")?.vector()?;
        let size = size_or_needed(targets, context)?;
        let out = Output::new(context.output_rows(size, src.width())?);
        let sources = Keys::named("sources", sources, src.rows(), context)?;
        let targets = Keys::named("targets", targets, size, context)?;
        let edges = Segments::from_edges(&sources, &targets, None, context)?;
        match context.optional("weights")? {
            Some(weights) => {
                segment::reduce_weighted(src, weights.rows()?, &edges, self.0, out, context)
            }
            None => segment::reduce(src, &edges, self.0, out, context),
        }
    }
}

/// `torch.unique` of integers. The runtime's own `Unique` builds a tree with a node for each row.
pub(super) struct DistinctRows;

impl Operator for DistinctRows {
    const NAME: &CStr = c"DistinctRows";
    const INPUTS: &[Input] = &[required("rows", INT64)];
    const OUTPUTS: &[Type] = &[INT64, INT64, INT64];

    fn new(_: &Node) -> Result<Self> {
        Ok(Self)
    }

    fn run(&self, context: &Context) -> Result<()> {
        let rows = context.rows::<i64>("rows")?;
        ensure!(rows.width() > 0, "the rows have no columns");
        // The first column is kept beside the row's number, and is often all that is compared.
        let mut order = Vec::new();
        strewn::memory::reserve(&mut order, rows.rows())?;
        order.extend((0..rows.rows()).map(|row| (rows.row(row)[0], row)));
        let rest = |row: usize| &rows.row(row)[1..];
        order.sort_unstable_by(|a, b| a.0.cmp(&b.0).then_with(|| rest(a.1).cmp(rest(b.1))));
        let runs = || order.chunk_by(|a, b| a.0 == b.0 && rest(a.1).iter().eq(rest(b.1)));
        let count = runs().count();
        let distinct = context.output::<i64>(&[count, rows.width()])?;
        let inverse = context.output::<i64>(&[rows.rows()])?;
        let counts = context.output::<i64>(&[count])?;
        for (number, run) in runs().enumerate() {
            distinct[number * rows.width()..][..rows.width()].copy_from_slice(rows.row(run[0].1));
            run.iter().for_each(|&(_, row)| inverse[row] = number as i64);
            counts[number] = run.len() as i64;
        }
        Ok(())
    }
}
