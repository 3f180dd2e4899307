//! A Delaunay triangulation of points, and the heights between them.

use std::cell::OnceCell;

use delaunator::{EMPTY, Point, Triangulation, next_halfedge};

/// A position in metres along x and y, with z up.
pub(super) type Position = [f64; 3];

/// Four points of a grid lie on one circle, and either diagonal would do. Moving each by up to this
/// many metres, by a hash of its position, makes every window choose the same.
const JITTER: f64 = 1e-5;

pub(super) struct Tin<'a> {
    points: &'a [Position],
    origin: [f64; 2],
    /// From the origin, where `f64` has digits to spare.
    places: Vec<Point>,
    mesh: Triangulation,
    neighbours: OnceCell<Neighbours>,
    /// The triangle in which the last search ended.
    last: usize,
}

/// For each point, where its neighbours start in one list of them all.
struct Neighbours {
    starts: Vec<usize>,
    all: Vec<usize>,
}

fn jitter(position: Position) -> [f64; 2] {
    let mix = |hash: u64, value: f64| {
        let hash = (hash ^ (value * 1e4 + 0.37) as i64 as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        (hash ^ (hash >> 29)).wrapping_mul(0xbf58_476d_1ce4_e5b9).rotate_left(31)
    };
    let hash = position.into_iter().fold(0, mix);
    [hash >> 32, hash].map(|bits| f64::from(bits as i32) * (JITTER / f64::from(i32::MAX)))
}

/// Twice the signed area of a triangle.
fn cross(a: &Point, b: &Point, c: &Point) -> f64 {
    (b.x - a.x) * (c.y - a.y) - (b.y - a.y) * (c.x - a.x)
}

fn distance_squared(a: &Point, b: &Point) -> f64 {
    (a.x - b.x).powi(2) + (a.y - b.y).powi(2)
}

impl<'a> Tin<'a> {
    pub(super) fn new(points: &'a [Position]) -> Self {
        let origin = points.first().map_or([0.0; 2], |first| [first[0].round(), first[1].round()]);
        let place = |&position: &Position| {
            let [dx, dy] = jitter(position);
            Point { x: position[0] - origin[0] + dx, y: position[1] - origin[1] + dy }
        };
        let places = Vec::from_iter(points.iter().map(place));
        let mesh = delaunator::triangulate(&places);
        Self { points, origin, places, mesh, neighbours: OnceCell::new(), last: 0 }
    }

    fn corners(&self, triangle: usize) -> [usize; 3] {
        self.mesh.triangles.as_chunks().0[triangle]
    }

    /// Whether the circle through a triangle's corners, which holds no point, is wider than this.
    fn is_wider(&self, triangle: usize, diameter: f64) -> bool {
        let [a, b, c] = self.corners(triangle).map(|corner| &self.places[corner]);
        let sides = distance_squared(a, b) * distance_squared(b, c) * distance_squared(c, a);
        sides > (diameter * cross(a, b, c)).powi(2)
    }

    /// Whether each point touches a circle of this diameter that holds no point.
    pub(super) fn borders_gap(&self, diameter: f64) -> Vec<bool> {
        let mut flags = vec![self.mesh.is_empty(); self.points.len()];
        let wide = (0..self.mesh.len()).filter(|&triangle| self.is_wider(triangle, diameter));
        let corners = wide.flat_map(|triangle| self.corners(triangle));
        corners.chain(self.mesh.hull.iter().copied()).for_each(|point| flags[point] = true);
        flags
    }

    fn local(&self, [x, y]: [f64; 2]) -> Point {
        Point { x: x - self.origin[0], y: y - self.origin[1] }
    }

    /// The height at a place, unless that is outside the points or in a gap wider than `gap`. The
    /// search walks from the last place, so nearby ones should follow each other.
    pub(super) fn height_at(&mut self, place: [f64; 2], gap: f64) -> Option<f64> {
        let at = self.local(place);
        for _ in 0..self.mesh.len() {
            let corners = self.corners(self.last);
            let [a, b, c] = corners.map(|corner| &self.places[corner]);
            let area = cross(a, b, c);
            // Each edge weighs the corner across from it.
            let weights = [cross(a, b, &at), cross(b, c, &at), cross(c, a, &at)];
            let Some(edge) = (0..3).find(|&edge| weights[edge] * area < 0.0) else {
                let terms =
                    (0..3).map(|edge| weights[edge] * self.points[corners[(edge + 2) % 3]][2]);
                return (!self.is_wider(self.last, gap)).then(|| terms.sum::<f64>() / area);
            };
            match self.mesh.halfedges[3 * self.last + edge] {
                EMPTY => return None,
                across => self.last = across / 3,
            }
        }
        None
    }

    /// The height of the nearest point, if that is within `distance`. Call [`Self::height_at`] first.
    pub(super) fn nearest_height(&self, place: [f64; 2], distance: f64) -> Option<f64> {
        let at = self.local(place);
        let squared = |point: usize| distance_squared(&self.places[point], &at);
        let closer = |a: &usize, b: &usize| squared(*a).total_cmp(&squared(*b));
        let mut nearest = match self.mesh.is_empty() {
            true => (0..self.points.len()).min_by(closer)?,
            false => self.corners(self.last)[0],
        };
        // In a Delaunay triangulation, a point with no closer neighbour is the closest of all.
        while let Some(next) = self.neighbours(nearest).iter().copied().min_by(closer)
            && squared(next) < squared(nearest)
        {
            nearest = next;
        }
        (squared(nearest) <= distance * distance).then(|| self.points[nearest][2])
    }

    /// The points that share an edge with this one.
    pub(super) fn neighbours(&self, point: usize) -> &[usize] {
        let Neighbours { starts, all } = self.neighbours.get_or_init(|| self.list_neighbours());
        &all[starts[point]..starts[point + 1]]
    }

    fn list_neighbours(&self) -> Neighbours {
        let Triangulation { triangles, halfedges, .. } = &self.mesh;
        let edges = (0..triangles.len()).flat_map(|edge| {
            let [from, to] = [edge, next_halfedge(edge)].map(|end| triangles[end]);
            // An edge of the hull has no twin that runs the other way.
            [[from, to]].into_iter().chain((halfedges[edge] == EMPTY).then_some([to, from]))
        });
        let mut starts = vec![0; self.points.len() + 1];
        edges.clone().for_each(|[from, _]| starts[from] += 1);
        (1..starts.len()).for_each(|point| starts[point] += starts[point - 1]);
        let mut all = vec![0; starts[self.points.len()]];
        for [from, to] in edges {
            starts[from] -= 1;
            all[starts[from]] = to;
        }
        Neighbours { starts, all }
    }
}

/// The heights at some places, of which nearby ones should follow each other. Outside the points, a
/// place gets the height of the nearest.
pub(crate) fn interpolate(points: &[Position], places: &[[f64; 2]]) -> Vec<f64> {
    let mut tin = Tin::new(points);
    let height = |&place: &[f64; 2]| {
        let inside = tin.height_at(place, f64::INFINITY);
        inside.or_else(|| tin.nearest_height(place, f64::INFINITY)).unwrap_or(f64::NAN)
    };
    places.iter().map(height).collect()
}
