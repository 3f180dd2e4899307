//! Convolution and pooling from one set of sites to another.

use strewn::conv::{self, Epilogue, PackedWeights, Weights};
use strewn::coords::{KernelMap, Region};
use strewn::exec::{Executor, Serial};
use strewn::segment::{self, Output, Reduction};

use super::prelude::*;
use crate::plans::{Plans, Window};

const FEATURES: Input = required("features", FLOAT);
const WEIGHT: Input = required("weight", FLOAT);
const SOURCE: Input = required("source", INT32);
const TARGET: Input = required("target", INT32);
const BIAS: Input = optional("bias", FLOAT);
const RESIDUAL: Input = optional("residual", FLOAT);

/// A node's kernel, and its access to the maps.
struct Slide {
    region: Region,
    own_centres: bool,
    planner: Planner,
}

impl Slide {
    fn new(node: &Node, own_centres: bool) -> Result<Self> {
        Ok(Self { region: node.region()?, own_centres, planner: Planner::new() })
    }

    fn window(&self, context: &Context) -> Result<std::rc::Rc<Window>> {
        let source = context.rows("source")?;
        let rows = context.rows::<f32>("features")?.rows();
        let sites = source.rows();
        ensure!(rows == sites, "the features have {rows} rows, but their coordinates {sites}");
        let target = context.rows("target")?;
        self.planner.with(|plans: &mut Plans| {
            plans.window(source, target, &self.region, self.own_centres, context)
        })
    }
}

/// A matrix for each offset, and the steps that follow the sum.
struct Product {
    groups: usize,
    relu: bool,
    /// Unless the graph computes the weight.
    packed: Option<PackedWeights<f32>>,
}

fn pack(
    weight: &Tensor<'_, f32>,
    groups: usize,
    exec: &dyn Executor,
) -> Result<PackedWeights<f32>> {
    let [volume, depth, outputs] = weight.sides()?;
    ensure!(!weight.values.is_empty(), "the weight has shape {:?}, with no values", weight.shape);
    let inputs = depth.saturating_mul(groups);
    PackedWeights::new(Weights::grouped(weight.values, volume, inputs, outputs, groups)?, exec)
}

impl Product {
    fn new(node: &Node) -> Result<Self> {
        let groups = node.count(c"groups", 1)?;
        let packed = node.constant(1, "weight")?.map(|weight| pack(&weight, groups, &Serial));
        Ok(Self { groups, relu: node.flag(c"relu")?, packed: packed.transpose()? })
    }

    fn run(&self, pairs: &KernelMap, context: &Context) -> Result<()> {
        let weights = match &self.packed {
            Some(packed) => packed,
            None => &pack(&context.input("weight")?, self.groups, context)?,
        };
        let epilogue = Epilogue {
            bias: context.optional("bias")?.map(|bias| bias.vector()).transpose()?,
            residual: context.optional("residual")?.map(|rows| rows.rows()).transpose()?,
            relu: self.relu,
            ..Epilogue::default()
        };
        let out = context.output_rows(pairs.targets(), weights.outputs())?;
        conv::forward::<f32, f32>(context.rows("features")?, weights, pairs, epilogue, out, context)
    }
}

pub(super) struct Convolution(Slide, Product);

impl Operator for Convolution {
    const NAME: &CStr = c"Convolution";
    const INPUTS: &[Input] = &[FEATURES, WEIGHT, SOURCE, TARGET, BIAS, RESIDUAL];
    const OUTPUTS: &[Type] = &[FLOAT];

    fn new(node: &Node) -> Result<Self> {
        Ok(Self(Slide::new(node, node.flag(c"own_centres")?)?, Product::new(node)?))
    }

    fn run(&self, context: &Context) -> Result<()> {
        self.1.run(&self.0.window(context)?.pairs, context)
    }
}

pub(super) struct Linear(Product);

impl Operator for Linear {
    const NAME: &CStr = c"Linear";
    const INPUTS: &[Input] = &[FEATURES, WEIGHT, BIAS, RESIDUAL];
    const OUTPUTS: &[Type] = &[FLOAT];

    fn new(node: &Node) -> Result<Self> {
        Product::new(node).map(Self)
    }

    fn run(&self, context: &Context) -> Result<()> {
        let rows = context.rows::<f32>("features")?.rows();
        self.0.run(&KernelMap::identity(rows, context)?, context)
    }
}

pub(super) struct Channelwise(Slide);

impl Operator for Channelwise {
    const NAME: &CStr = c"Channelwise";
    const INPUTS: &[Input] = &[FEATURES, WEIGHT, SOURCE, TARGET];
    const OUTPUTS: &[Type] = &[FLOAT];

    fn new(node: &Node) -> Result<Self> {
        Slide::new(node, false).map(Self)
    }

    fn run(&self, context: &Context) -> Result<()> {
        let window = self.0.window(context)?;
        let features = context.rows::<f32>("features")?;
        let out = Output::new(context.output_rows(window.pairs.targets(), features.width())?);
        let edges = window.edges(context)?;
        segment::reduce_weighted(
            features,
            context.rows("weight")?,
            edges,
            Reduction::Sum,
            out,
            context,
        )
    }
}

pub(super) struct Pool {
    slide: Slide,
    reduction: Reduction,
    empty: f32,
}

impl Operator for Pool {
    const NAME: &CStr = c"Pool";
    const INPUTS: &[Input] = &[FEATURES, SOURCE, TARGET];
    const OUTPUTS: &[Type] = &[FLOAT];

    fn new(node: &Node) -> Result<Self> {
        let known = [("sum", Reduction::Sum), ("mean", Reduction::Mean), ("max", Reduction::Max)];
        let reduction = node.choice(c"reduction", &known)?;
        let is_lowest = node.flag(c"lowest")? && reduction == Reduction::Max;
        let empty = if is_lowest { f32::MIN } else { 0.0 };
        Ok(Self { slide: Slide::new(node, false)?, reduction, empty })
    }

    fn run(&self, context: &Context) -> Result<()> {
        let window = self.slide.window(context)?;
        let features = context.rows::<f32>("features")?;
        let mut out = Output::new(context.output_rows(window.pairs.targets(), features.width())?);
        out.empty = self.empty;
        out.unbounded = self.empty;
        segment::reduce(features, window.edges(context)?, self.reduction, out, context)
    }
}
