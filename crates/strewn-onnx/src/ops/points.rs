//! Neighbours, sampling, curves and window attention.

use strewn::attention::{self, Attention, Heads};
use strewn::points::{self, Curve, Index};
use strewn::segment::Bounds;

use super::prelude::*;

const PTR: Input = optional("ptr", INT64);
const QUERY_PTR: Input = optional("query_ptr", INT64);

/// A caller in another language has no one to have cleaned its points.
pub(super) fn check_finite<T: Float>(name: &str, rows: Rows<'_, T>) -> Result<()> {
    let Some(at) = rows.data().iter().position(|value| !value.to_f64().is_finite()) else {
        return Ok(());
    };
    let place = format!("{name}[{}, {}]", at / rows.width(), at % rows.width());
    Err(Error::Argument(format!("{place} is {}, but coordinates must be finite", rows.data()[at])))
}

fn bounds(context: &Context, name: &'static str, rows: usize) -> Result<Bounds> {
    match context.optional(name)? {
        Some(pointers) => Bounds::new(name, pointers.vector()?, rows),
        None => Bounds::whole(rows),
    }
}

fn index<T: Float + Value>(
    context: &Context,
    name: &'static str,
    pointers: &'static str,
) -> Result<Index<T>> {
    let rows = context.rows::<T>(name)?;
    ensure!((1..=1 << 16).contains(&rows.width()), "the {name} have {} columns", rows.width());
    check_finite(name, rows)?;
    Index::new(rows, bounds(context, pointers, rows.rows())?, context)
}

/// Calls `search` with the points and the queries, which are arranged once if they are the same.
fn search<T: Float + Value>(
    context: &Context,
    search: impl FnOnce(&Index<T>, &Index<T>) -> Result<()>,
) -> Result<()> {
    let points = index(context, "points", "ptr")?;
    let own = context.input::<T>("points")?;
    let other = context.input::<T>("queries")?;
    let pointers = |name| Ok::<_, Error>(context.optional::<i64>(name)?.map(|given| given.values));
    let is_same = std::ptr::eq(own.values, other.values) && own.shape == other.shape;
    if is_same && pointers("ptr")? == pointers("query_ptr")? {
        return search(&points, &points);
    }
    search(&points, &index(context, "queries", "query_ptr")?)
}

pub(super) struct Nearest<T>(PhantomData<T>);

impl<T: Float + Value> Operator for Nearest<T> {
    const NAME: &CStr = c"Nearest";
    const INPUTS: &[Input] = &[
        required("points", T::TYPE),
        required("queries", T::TYPE),
        required("k", INT64),
        PTR,
        QUERY_PTR,
    ];
    const OUTPUTS: &[Type] = &[INT64, T::TYPE];

    fn new(_: &Node) -> Result<Self> {
        Ok(Self(PhantomData))
    }

    fn run(&self, context: &Context) -> Result<()> {
        let k = context.input("k")?.count()?;
        let most = context.rows::<T>("points")?.rows().max(1 << 12);
        ensure!(k <= most, "k is {k}, which is far more than there are points");
        search::<T>(context, |points, queries| {
            let count = queries.clouds().rows();
            let rows = context.output_rows(count, k)?;
            points.nearest(queries, rows, context.output_rows(count, k)?, context)
        })
    }
}

pub(super) struct Within<T>(PhantomData<T>);

impl<T: Float + Value> Operator for Within<T> {
    const NAME: &CStr = c"Within";
    const INPUTS: &[Input] = &[
        required("points", T::TYPE),
        required("queries", T::TYPE),
        required("radius", DOUBLE),
        PTR,
        QUERY_PTR,
        optional("limit", INT64),
    ];
    const OUTPUTS: &[Type] = &[INT64, INT64];

    fn new(_: &Node) -> Result<Self> {
        Ok(Self(PhantomData))
    }

    fn run(&self, context: &Context) -> Result<()> {
        let radius = context.input::<f64>("radius")?.scalar()?;
        ensure!(radius >= 0.0, "the radius is {radius}, but must not be negative or NaN");
        let limit = context.optional("limit")?.map(|limit| limit.count()).transpose()?;
        search::<T>(context, |points, queries| {
            let limit = limit.map(|limit| limit.min(points.clouds().rows()));
            let found = points.within(queries, radius, limit, context)?;
            found.write(context.output(&[found.pairs()])?, context)?;
            context.write_numbers(found.bounds())
        })
    }
}

pub(super) struct Farthest<T>(PhantomData<T>);

impl<T: Float + Value> Operator for Farthest<T> {
    const NAME: &CStr = c"Farthest";
    const INPUTS: &[Input] =
        &[required("points", T::TYPE), required("count", INT64), required("start", INT64), PTR];
    const OUTPUTS: &[Type] = &[INT64];

    fn new(_: &Node) -> Result<Self> {
        Ok(Self(PhantomData))
    }

    fn run(&self, context: &Context) -> Result<()> {
        let points = index::<T>(context, "points", "ptr")?;
        let clouds = points.clouds().parts();
        let for_each_cloud = |name| {
            let given = context.input::<i64>(name)?;
            let fits = given.shape.is_empty() || given.shape == [clouds];
            ensure!(fits, "{name} has shape {:?}, but there are {clouds} clouds", given.shape);
            Ok(Vec::from_iter(given.counts()?.into_iter().cycle().take(clouds)))
        };
        let counts = for_each_cloud("count")?;
        let total = counts.iter().fold(0, |total: usize, &count| total.saturating_add(count));
        let most = points.clouds().rows().max(1 << 24);
        ensure!(total <= most, "{total} samples are far more than there are points");
        points.farthest(&counts, &for_each_cloud("start")?, context.output(&[total])?, context)
    }
}

pub(super) struct CurveCodes(Curve);

impl Operator for CurveCodes {
    const NAME: &CStr = c"CurveCodes";
    const INPUTS: &[Input] =
        &[required("cells", INT64), required("depth", INT64), optional("batch", INT64)];
    const OUTPUTS: &[Type] = &[INT64];

    fn new(node: &Node) -> Result<Self> {
        let known = [
            ("z", Curve::Z { swapped: false }),
            ("z-trans", Curve::Z { swapped: true }),
            ("hilbert", Curve::Hilbert { swapped: false }),
            ("hilbert-trans", Curve::Hilbert { swapped: true }),
        ];
        node.choice(c"order", &known).map(Self)
    }

    fn run(&self, context: &Context) -> Result<()> {
        let cells = context.rows::<i64>("cells")?;
        let depth = context.input("depth")?.count()?;
        ensure!(depth <= 21, "the depth is {depth}, but only 0 to 21 fit in 63 bits");
        let batch = context.optional("batch")?.map(|batch| batch.vector()).transpose()?;
        let out = context.output(&[cells.rows()])?;
        points::curve_codes(cells, self.0, depth as u32, batch, out, context)
    }
}

pub(super) struct WindowAttention {
    scale: f64,
}

fn heads<'a>(context: &'a Context, name: &'static str) -> Result<(Heads<'a, f32>, [usize; 3])> {
    let given = context.input::<f32>(name)?;
    let shape = given.sides()?;
    ensure!(shape[1] > 0 && shape[2] > 0, "{name} have shape {shape:?}, with no channels");
    Ok((Heads::new(given.values, shape, [shape[1].saturating_mul(shape[2]), shape[2]])?, shape))
}

impl Operator for WindowAttention {
    const NAME: &CStr = c"WindowAttention";
    const INPUTS: &[Input] = &[
        required("queries", FLOAT),
        required("keys", FLOAT),
        required("values", FLOAT),
        PTR,
        optional("key_ptr", INT64),
    ];
    const OUTPUTS: &[Type] = &[FLOAT];

    fn new(node: &Node) -> Result<Self> {
        Ok(Self { scale: node.float(c"scale")?.into() })
    }

    fn run(&self, context: &Context) -> Result<()> {
        let (queries, [rows, count, _]) = heads(context, "queries")?;
        let (keys, [key_rows, ..]) = heads(context, "keys")?;
        let (values, [.., width]) = heads(context, "values")?;
        let windows = &bounds(context, "ptr", rows)?;
        let key_windows = &bounds(context, "key_ptr", key_rows)?;
        let operands = Attention { queries, keys, values, windows, key_windows, scale: self.scale };
        let out = context.output(&[rows, count, width])?;
        attention::forward(operands, out, &mut strewn::memory::zero_rows(rows, count)?, context)
    }
}
