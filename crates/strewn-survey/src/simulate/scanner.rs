//! Casts pulses at a scene from the air.
//!
//! A flight line is far away, so its pulses are parallel. Each is aimed at a place on the ground,
//! which spares a search along the terrain, and objects are listed by where they lie as seen from
//! the line, so a pulse looks in one list.

use super::geometry::{Ray, Rect};
use super::ground::Cover;
use super::random::{Noise, Random};
use super::scan::Scan;
use super::scene::{BUILDING, GROUND, Material, Object, Scene, VEGETATION, WATER};

const LIST_SIDE: f32 = 2.5;

#[derive(Debug, Clone, Copy)]
struct Echo {
    z: f32,
    class: u8,
}

/// Which of a pulse's echoes are recorded.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Recording {
    All,
    FirstAndLast,
    Last,
    /// As in a cloud from photographs.
    First,
}

struct Scanner {
    recording: Recording,
    numbers_returns: bool,
    most_returns: usize,
    /// The least distance between two returns.
    separation: f32,
    /// The chance that a leaf takes all that is left of a pulse.
    absorption: f32,
    /// How much denser foliage seems to it. A wide beam or a camera sees only a crown's surface.
    foliage: f32,
    /// The share of the pulses that water returns.
    water: f32,
    /// Grass below this height counts as ground, as it does in producers' labels.
    lowest_plant: f32,
    vertical_error: f32,
    horizontal_error: f32,
    brightness: f32,
    /// Whether a lone echo is recorded twice, as a first and a last return.
    repeats: bool,
    /// The step that y is rounded to, as when northings were once kept in 32 bits.
    rounding: f32,
}

/// The part of the scene that a file holds.
struct Coverage {
    side: f32,
    outline: Option<Rect>,
    /// Nothing is recorded where this is over 0.6.
    gaps: Option<Noise>,
    /// Nor here, between two flight lines.
    missed: Option<Rect>,
}

pub(super) fn scan(scene: &Scene, density: f32, flaws: bool, random: &mut Random) -> Scan {
    let side = scene.ground.side;
    let scanner = Scanner::new(density, flaws, random);
    let outline = (flaws && random.chance(0.25)).then(|| Rect {
        centre: random.place(side / 2.0).map(|along| along + side / 4.0),
        axis: random.direction(),
        half: [side * random.between(0.3, 1.0), side * random.between(0.1, 0.5)],
    });
    let gaps = (flaws && random.chance(0.08)).then(|| random.noise(40.0));
    let missed = (flaws && random.chance(0.1)).then(|| Rect {
        centre: random.place(side),
        axis: random.direction(),
        half: [side, side * random.log_between(0.01, 0.12)],
    });
    let coverage = Coverage { side, outline, gaps, missed };
    let lines = random.pick(&[1, 1, 2, 2, 3, 4]);
    let worst = if density < 3.0 { 0.14 } else { 0.07 };
    let misalignment = if flaws { random.log_between(0.003, worst) } else { 0.0 };
    let steepest = random.pick(&[0.02, 0.2, 0.35, 0.5]);
    let mut scan = Scan::default();
    for line in 0..lines {
        let lean = random.unit() * steepest;
        let slant = random.direction().map(|part| part * lean);
        let lists = Lists::new(&scene.objects, slant);
        let bias = [3.0, 3.0, 1.0].map(|times| times * misalignment * random.normal());
        // The later lines may end within the scene.
        let edge = if line > 0 && random.chance(0.4) { random.within(side / 3.0) } else { side };
        let mut echoes = Vec::new();
        for_each_aim(side, density / lines as f32, edge, random, |place, random| {
            let ray = Ray::through([place[0], place[1], scene.ground.height(place)], slant);
            scanner.cast(scene, &lists, place, &ray, &mut echoes, random);
            scanner.record(&echoes, &ray, bias, &coverage, &mut scan, random);
        });
    }
    scan
}

/// Visits the places of one line's pulses, in rows that are further apart than their points.
/// The line covers the scene up to `edge` from its middle.
fn for_each_aim(
    side: f32,
    density: f32,
    edge: f32,
    random: &mut Random,
    mut visit: impl FnMut([f32; 2], &mut Random),
) {
    let frame = Rect { centre: [side / 2.0; 2], axis: random.direction(), half: [0.0; 2] };
    let stretch = random.log_between(1.0, 2.2);
    let steps = [1.0 / stretch, stretch].map(|step| step / density.sqrt());
    let jitter = random.pick(&[0.05, 0.15, 0.4, 1.5]);
    let reach = side * 0.71;
    for row in 0..(2.0 * reach / steps[1]) as usize + 1 {
        let across = (row as f32 + random.within(jitter)) * steps[1] - reach;
        let start = random.unit() * steps[0] - reach;
        for pulse in 0..((reach + edge.min(reach)) / steps[0]) as usize + 1 {
            let along = start + (pulse as f32 + random.within(jitter)) * steps[0];
            let place = frame.world([along, across + random.within(jitter) * steps[1]]);
            if place.iter().all(|along| (0.0..side).contains(along)) {
                visit(place, random);
            }
        }
    }
}

impl Scanner {
    fn new(density: f32, flaws: bool, random: &mut Random) -> Self {
        use Recording::{All, First, FirstAndLast, Last};
        // Sparse scans are older or from higher up, with longer pulses and wider beams.
        let coarseness = (2.0 / density).powf(0.25).clamp(0.5, 1.7);
        let usual = if density < 1.5 { FirstAndLast } else { All };
        let kinds = [All, All, All, All, usual, usual, FirstAndLast, Last, Last, First];
        let recording = if flaws { random.pick(&kinds) } else { All };
        Self {
            recording,
            numbers_returns: !flaws
                || matches!(recording, All | FirstAndLast)
                    && random.chance(if density < 1.5 { 0.6 } else { 0.8 }),
            most_returns: random.pick(&[3, 4, 5, 7]),
            separation: coarseness * random.log_between(0.6, 3.0),
            absorption: random.between(0.12, 0.6),
            foliage: random.pick(&[1.0, 1.0, if recording == First { 10.0 } else { 2.0 }]),
            water: random.pick(&[0.0, 0.02, 0.3, 1.0]),
            lowest_plant: 0.28 * coarseness.powf(1.3),
            vertical_error: coarseness * random.log_between(0.008, 0.07),
            horizontal_error: coarseness * random.log_between(0.02, 0.2),
            brightness: if flaws { random.pick(&[0.0, 255.0, 4000.0]) } else { 4000.0 },
            repeats: recording == FirstAndLast && random.chance(0.4),
            rounding: if flaws && density < 3.0 && random.chance(0.15) { 0.5 } else { 1e-3 },
        }
    }

    /// Finds a pulse's echoes, the highest first.
    fn cast(
        &self,
        scene: &Scene,
        lists: &Lists,
        aim: [f32; 2],
        ray: &Ray,
        echoes: &mut Vec<Echo>,
        random: &mut Random,
    ) {
        let node = scene.ground.node(aim);
        let is_water = node.cover == Cover::Water;
        let class = if is_water { WATER } else { GROUND };
        let mut end = Echo { z: scene.ground.height(aim), class };
        let mut reflectance = if is_water { self.water } else { 1.0 };
        if node.herbs > 0.0 && random.chance(node.opacity) {
            let lift = node.herbs * random.unit().powf(1.0 - node.opacity * 0.8);
            end = Echo {
                z: end.z + lift,
                class: if lift < self.lowest_plant { class } else { VEGETATION },
            };
        }
        echoes.clear();
        for &Object { shape, material, class } in lists.near(ray).map(|at| &scene.objects[at]) {
            let Some([low, high]) = shape.span(ray).filter(|span| span[1] > end.z) else {
                continue;
            };
            match material {
                Material::Solid(share) => {
                    end = Echo { z: high, class };
                    reflectance = share;
                }
                Material::Open(share) if random.chance(share) => {
                    echoes.push(Echo { z: high, class })
                }
                Material::Open(_) => {}
                Material::Foliage(leaves) => {
                    let mut z = high;
                    for _ in 0..4 {
                        z -= random.exponential() / (leaves * self.foliage);
                        if z < low {
                            break;
                        }
                        echoes.push(Echo { z, class });
                    }
                }
            }
        }
        echoes.retain(|echo| echo.z > end.z + self.lowest_plant);
        echoes.sort_unstable_by(|a, b| b.z.total_cmp(&a.z));
        if random.chance(reflectance) {
            echoes.push(end);
        }
        // The receiver is blind for a moment after each return.
        let mut ceiling = f32::INFINITY;
        let mut returns = 0;
        echoes.retain(|echo| {
            let is_seen = echo.z < ceiling;
            if is_seen {
                returns += 1;
                let is_spent = returns == self.most_returns
                    || echo.class == VEGETATION && random.chance(self.absorption);
                ceiling = if is_spent { f32::NEG_INFINITY } else { echo.z - self.separation };
            }
            is_seen
        });
    }

    fn record(
        &self,
        echoes: &[Echo],
        ray: &Ray,
        bias: [f32; 3],
        coverage: &Coverage,
        scan: &mut Scan,
        random: &mut Random,
    ) {
        let count = echoes.len() as u8;
        let again = echoes.first().filter(|_| self.repeats && count == 1);
        for (number, echo) in (1..).zip(echoes).chain(again.map(|echo| (1, echo))) {
            let returns = match self.recording {
                Recording::All => [number, count],
                Recording::FirstAndLast if number == 1 || number == count => {
                    [number.min(2), count.min(2)]
                }
                Recording::Last if number == count => [1, 1],
                Recording::First if number == 1 => [1, 1],
                _ => continue,
            };
            let hit = ray.at(echo.z);
            let [x, y, z] = [0, 1, 2].map(|axis| hit[axis] + bias[axis]);
            if !coverage.holds([x, y]) {
                continue;
            }
            let position = [
                x + self.horizontal_error * random.normal(),
                ((y + self.horizontal_error * random.normal()) / self.rounding).round()
                    * self.rounding,
                z + self.vertical_error * random.normal(),
            ];
            let albedo = match echo.class {
                GROUND => 0.6,
                BUILDING => 0.5,
                WATER => 0.1,
                _ => 0.4,
            };
            let intensity = self.brightness * albedo * random.between(0.5, 1.5) / f32::from(count);
            let returns = if self.numbers_returns { returns } else { [1, 1] };
            scan.push(position, echo.class, returns, intensity);
        }
    }
}

impl Coverage {
    fn holds(&self, place: [f32; 2]) -> bool {
        place.iter().all(|along| (0.0..self.side).contains(along))
            && self.outline.is_none_or(|outline| outline.distance(place) < 0.0)
            && self.missed.is_none_or(|missed| missed.distance(place) > 0.0)
            && self.gaps.as_ref().is_none_or(|gaps| gaps.at(place) < 0.6)
    }
}

/// For each square of the plane z = 0, the objects that a ray from it may meet.
struct Lists {
    corner: [f32; 2],
    size: [usize; 2],
    lists: Vec<Vec<u32>>,
}

impl Lists {
    fn new(objects: &[Object], slant: [f32; 2]) -> Self {
        let shadow = |object: &Object| {
            let [low, high] = object.shape.bounds();
            [0, 1].map(|axis| {
                let shifts = [low[2], high[2]].map(|z| slant[axis] * z);
                [low[axis] - shifts[0].max(shifts[1]), high[axis] - shifts[0].min(shifts[1])]
            })
        };
        let shadows: Vec<_> = objects.iter().map(shadow).collect();
        let corner =
            [0, 1].map(|axis| shadows.iter().map(|each| each[axis][0]).fold(0.0, f32::min));
        let square = |along: f32, axis: usize| ((along - corner[axis]) / LIST_SIDE) as usize;
        let size = [0, 1].map(|axis| {
            shadows.iter().map(|each| square(each[axis][1], axis) + 1).max().unwrap_or(0)
        });
        let mut lists = vec![Vec::new(); size[0] * size[1]];
        for (number, [xs, ys]) in (0..).zip(shadows) {
            for row in square(ys[0], 1)..=square(ys[1], 1) {
                let squares = &mut lists[row * size[0]..][square(xs[0], 0)..=square(xs[1], 0)];
                squares.iter_mut().for_each(|list| list.push(number));
            }
        }
        Self { corner, size, lists }
    }

    fn near(&self, ray: &Ray) -> impl Iterator<Item = usize> {
        let [x, y] =
            [0, 1].map(|axis| ((ray.origin[axis] - self.corner[axis]) / LIST_SIDE) as usize);
        let list =
            (x < self.size[0] && y < self.size[1]).then(|| &self.lists[y * self.size[0] + x]);
        list.into_iter().flatten().map(|&number| number as usize)
    }
}
