//! The bare earth and what covers it, on a grid.

use super::geometry::Rect;
use super::random::mix;

/// What may stand on a place.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Cover {
    /// Anything, and wild plants by default.
    #[default]
    Wild,
    /// A garden, yard or field: only what is put there.
    Tended,
    Road,
    Building,
    Water,
}

#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Node {
    pub(super) z: f32,
    pub(super) cover: Cover,
    /// The height of grass, heath or crops.
    pub(super) herbs: f32,
    /// The share of the pulses that they stop.
    pub(super) opacity: f32,
}

impl Node {
    /// Clears its plants.
    pub(super) fn pave(&mut self, cover: Cover) {
        self.cover = cover;
        self.herbs = 0.0;
    }
}

pub(super) struct Ground {
    pub(super) side: f32,
    pub(super) spacing: f32,
    count: usize,
    nodes: Vec<Node>,
}

impl Ground {
    pub(super) fn level(side: f32, spacing: f32) -> Self {
        let count = (side / spacing) as usize + 2;
        Self { side, spacing, count, nodes: vec![Node::default(); count * count] }
    }

    /// A place beyond the grid has the height of its edge.
    #[inline]
    pub(super) fn height(&self, place: [f32; 2]) -> f32 {
        let [x, y] = place.map(|along| along.clamp(0.0, self.side) / self.spacing);
        let corner = y as usize * self.count + x as usize;
        let row = |at: usize| mix(self.nodes[at].z, self.nodes[at + 1].z, x - x as usize as f32);
        mix(row(corner), row(corner + self.count), y - y as usize as f32)
    }

    /// The nearest one.
    #[inline]
    pub(super) fn node(&self, place: [f32; 2]) -> Node {
        let [x, y] = place.map(|along| (along.clamp(0.0, self.side) / self.spacing + 0.5) as usize);
        self.nodes[y * self.count + x]
    }

    /// The lowest and highest of a rectangle's corners and centre.
    pub(super) fn range(&self, plan: &Rect) -> [f32; 2] {
        let heights = plan.corners().map(|corner| self.height(corner));
        [f32::min, f32::max].map(|pick| heights.into_iter().fold(self.height(plan.centre), pick))
    }

    /// Whether the rectangle shows in the scene, clear of roads and water.
    pub(super) fn is_free(&self, plan: &Rect) -> bool {
        let is_open = |place| !matches!(self.node(place).cover, Cover::Road | Cover::Water);
        self.shows(plan) && is_open(plan.centre) && plan.corners().into_iter().all(is_open)
    }

    pub(super) fn shows(&self, plan: &Rect) -> bool {
        let [low, high] = plan.bounds();
        (0..2).all(|axis| high[axis] > 0.0 && low[axis] < self.side)
    }

    pub(super) fn edit_all(&mut self, edit: impl FnMut([f32; 2], &mut Node)) {
        self.edit_box([[0.0; 2], [f32::MAX; 2]], edit);
    }

    /// Edits the nodes within a rectangle.
    pub(super) fn edit(&mut self, area: &Rect, mut edit: impl FnMut([f32; 2], &mut Node)) {
        self.edit_box(area.bounds(), |place, node| {
            if area.distance(place) <= 0.0 {
                edit(place, node);
            }
        });
    }

    fn edit_box(&mut self, [low, high]: [[f32; 2]; 2], mut edit: impl FnMut([f32; 2], &mut Node)) {
        let [columns, rows] = [0, 1].map(|axis| {
            let end = (high[axis] / self.spacing + 1.0) as usize;
            (low[axis] / self.spacing) as usize..end.min(self.count)
        });
        for row in rows {
            for column in columns.clone() {
                let place = [column as f32 * self.spacing, row as f32 * self.spacing];
                edit(place, &mut self.nodes[row * self.count + column]);
            }
        }
    }

    /// Cuts and fills a rectangle to the height `z`, with banks of this slope up to 8 m wide.
    pub(super) fn flatten(&mut self, plan: &Rect, z: f32, slope: f32) {
        const WIDEST: f32 = 8.0;
        self.edit(&plan.grown(WIDEST), |place, node| {
            if node.cover != Cover::Water {
                let distance = plan.distance(place).max(0.0);
                let graded = node.z.clamp(z - slope * distance, z + slope * distance);
                node.z = mix(graded, node.z, (distance / WIDEST).powi(4));
            }
        });
    }
}
