//! Rotated boxes, as float64 rows of seven.

use strewn::boxes::{Boxes, Measure, Space};

use super::points::check_finite;
use super::prelude::*;

const BOXES: Input = required("boxes", DOUBLE);
const IN_BOXES: &[Input] = &[required("points", DOUBLE), BOXES, required("margin", DOUBLE)];

fn space(node: &Node) -> Result<Space> {
    Ok(if node.flag(c"bev")? { Space::Plane } else { Space::Volume })
}

pub(super) struct BoxOverlap {
    space: Space,
    measure: Measure,
    paired: bool,
}

impl Operator for BoxOverlap {
    const NAME: &CStr = c"BoxOverlap";
    const INPUTS: &[Input] = &[BOXES, required("others", DOUBLE)];
    const OUTPUTS: &[Type] = &[DOUBLE];

    fn new(node: &Node) -> Result<Self> {
        let measure = if node.flag(c"iou")? { Measure::Iou } else { Measure::Overlap };
        Ok(Self { space: space(node)?, measure, paired: node.flag(c"paired")? })
    }

    fn run(&self, context: &Context) -> Result<()> {
        let rows = context.rows("boxes")?;
        let columns = context.rows("others")?;
        let boxes = Boxes::new(rows, self.space)?;
        let others = Boxes::new(columns, self.space)?;
        if self.paired {
            let out = context.output::<f64>(&[rows.rows()])?;
            return boxes.compare_pairs(&others, self.measure, out, context);
        }
        let out = context.output_rows::<f64>(rows.rows(), columns.rows())?;
        boxes.compare_all(&others, self.measure, out, context)
    }
}

pub(super) struct Suppress(Space);

impl Operator for Suppress {
    const NAME: &CStr = c"Suppress";
    const INPUTS: &[Input] = &[BOXES, required("threshold", DOUBLE), optional("scores", DOUBLE)];
    const OUTPUTS: &[Type] = &[INT64];

    fn new(node: &Node) -> Result<Self> {
        space(node).map(Self)
    }

    fn run(&self, context: &Context) -> Result<()> {
        let boxes = context.rows::<f64>("boxes")?;
        let threshold = context.input("threshold")?.scalar()?;
        let Some(scores) = context.optional::<f64>("scores")? else {
            return context.write_numbers(&Boxes::new(boxes, self.0)?.suppress(threshold)?);
        };
        let rows = boxes.rows();
        ensure!(
            scores.shape == [rows],
            "the scores have shape {:?}, for {rows} boxes",
            scores.shape
        );
        if let Some(row) = scores.values.iter().position(|score| score.is_nan()) {
            return Err(Error::Argument(format!(
                "scores[{row}] is NaN, so the boxes have no order"
            )));
        }
        let mut order = Vec::from_iter(0..rows);
        // Adding zero makes the two zeros equal.
        order.sort_by(|&a, &b| (scores.values[b] + 0.0).total_cmp(&(scores.values[a] + 0.0)));
        let sorted = Vec::from_iter(order.iter().flat_map(|&row| boxes.row(row)).copied());
        let kept =
            Boxes::new(Rows::new(&sorted, rows, boxes.width())?, self.0)?.suppress(threshold)?;
        context.write_numbers(&Vec::from_iter(kept.iter().map(|&at| order[at as usize] as i64)))
    }
}

/// The boxes, the points and the margin.
fn operands(context: &Context) -> Result<(Boxes, Rows<'_, f64>, f64)> {
    let points = context.rows("points")?;
    check_finite("points", points)?;
    let boxes = Boxes::new(context.rows("boxes")?, Space::Volume)?;
    Ok((boxes, points, context.input("margin")?.scalar()?))
}

pub(super) struct PointsInBoxes;

impl Operator for PointsInBoxes {
    const NAME: &CStr = c"PointsInBoxes";
    const INPUTS: &[Input] = IN_BOXES;
    const OUTPUTS: &[Type] = &[BOOL];

    fn new(_: &Node) -> Result<Self> {
        Ok(Self)
    }

    fn run(&self, context: &Context) -> Result<()> {
        let (boxes, points, margin) = operands(context)?;
        let out = context.output_rows(context.rows::<f64>("boxes")?.rows(), points.rows())?;
        boxes.contain(points, margin, out, context)
    }
}

pub(super) struct FirstBox;

impl Operator for FirstBox {
    const NAME: &CStr = c"FirstBox";
    const INPUTS: &[Input] = IN_BOXES;
    const OUTPUTS: &[Type] = &[INT64];

    fn new(_: &Node) -> Result<Self> {
        Ok(Self)
    }

    fn run(&self, context: &Context) -> Result<()> {
        let (boxes, points, margin) = operands(context)?;
        boxes.first_containing(points, margin, context.output(&[points.rows()])?, context)
    }
}
