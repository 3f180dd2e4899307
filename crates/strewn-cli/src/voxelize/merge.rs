//! One value for each voxel, from those of its points.

use anyhow::Result;
use strewn::exec::{self, Executor};
use strewn::segment::{self, Output, Reduction, Segments};
use strewn::{Rows, RowsMut, memory};
use strewn_io::{Attribute, Cloud};
use strewn_model::features::Column;

/// The rows or voxels that one task takes.
pub(super) const CHUNK: usize = 1 << 12;
/// Integer attributes that measure something. Any other is a code, which a mean would falsify.
const MEASUREMENTS: &str =
    "intensity reflectance reflectivity amplitude red green blue alpha nir r g b i";
/// Floating-point attributes whose names hold one of these are codes too.
const CODES: &str = "class label semantic instance return ring rgb _id index";
/// What describes one pulse, and is possible only beside the rest of it. So is any attribute whose
/// name holds one of the words.
const PULSE: &str = "return_number number_of_returns scan_direction_flag edge_of_flight_line \
    scanner_channel point_source_id synthetic key_point withheld overlap x_t y_t z_t t";
const PULSE_WORDS: &str = "time angle azimuth wavepacket wave_location";

enum Kind {
    Measurement,
    Code,
    Pulse,
}

fn kind_of(attribute: &Attribute<'_>) -> Kind {
    let name = attribute.name().to_lowercase();
    let is_one_of = |names: &str| names.split(' ').any(|one| one == name);
    let holds_one_of = |words: &str| words.split(' ').any(|word| name.contains(word));
    let is_identifier =
        name == "id" || ["ID", "Id"].iter().any(|end| attribute.name().ends_with(end));
    if is_one_of(PULSE) || holds_one_of(PULSE_WORDS) {
        Kind::Pulse
    } else if attribute.is_text() || is_identifier || holds_one_of(CODES) {
        Kind::Code
    } else if attribute.dtype().is_float() || is_one_of(MEASUREMENTS) {
        Kind::Measurement
    } else {
        Kind::Code
    }
}

pub(super) struct Voxels<'a> {
    groups: &'a Segments<'a>,
    /// The points of one voxel after another.
    rows: &'a [u32],
    exec: &'a dyn Executor,
    centres: Vec<f64>,
    /// For each voxel, the point of its most frequent class that is nearest to its centre.
    typical: Vec<usize>,
}

impl<'a> Voxels<'a> {
    pub(super) fn new(
        cloud: &Cloud<'_>,
        groups: &'a Segments<'a>,
        rows: &'a [u32],
        exec: &'a dyn Executor,
    ) -> Result<Self> {
        let mut voxels = Self { groups, rows, exec, centres: vec![], typical: vec![] };
        voxels.centres = voxels.mean(cloud.positions().as_flattened(), 3)?;
        let classes = cloud.attribute("classification");
        let modes = classes.map(|classes| voxels.most_frequent(classes, None)).transpose()?;
        let classes = classes.map(values_of).zip(modes);
        voxels.typical = voxels.choose(|voxel, members, _| {
            let is_usual = |row: &u32| {
                classes
                    .as_ref()
                    .is_none_or(|(class, modes)| class(*row) == class(modes[voxel] as u32))
            };
            let distance = |row: &u32| -> f64 {
                let pairs =
                    cloud.positions()[*row as usize].iter().zip(&voxels.centres[3 * voxel..]);
                pairs.map(|(at, centre)| (at - centre).powi(2)).sum()
            };
            members
                .iter()
                .copied()
                .filter(is_usual)
                .min_by(|a, b| distance(a).total_cmp(&distance(b)))
        })?;
        Ok(voxels)
    }

    pub(super) fn centres(&self) -> Vec<[f64; 3]> {
        self.centres.as_chunks().0.to_vec()
    }

    /// NaN and the value `no_data` count only in a voxel that has nothing else.
    pub(super) fn merge(
        &self,
        attribute: &Attribute<'_>,
        no_data: Option<f64>,
    ) -> Result<Attribute<'static>> {
        let name = attribute.name();
        let dtype = attribute.dtype();
        let width = attribute.width();
        Ok(match kind_of(attribute) {
            Kind::Pulse => attribute.select(&self.typical)?,
            Kind::Code => attribute.select(&self.most_frequent(attribute, no_data)?)?,
            Kind::Measurement => {
                let means = self.mean_of_known(&attribute.to_f64()?, width, no_data)?;
                Attribute::from_f64(name, dtype, width, &means)?
            }
        })
    }

    fn mean(&self, values: &[f64], width: usize) -> Result<Vec<f64>> {
        let groups = self.groups;
        let rows = Rows::new(values, self.groups.source_rows(), width)?;
        let mut means = memory::zero_rows(groups.groups(), width)?;
        let out = Output::new(RowsMut::new(&mut means, groups.groups(), width)?);
        segment::reduce(rows, groups, Reduction::Mean, out, self.exec)?;
        Ok(means)
    }

    fn mean_of_known(
        &self,
        values: &[f64],
        width: usize,
        no_data: Option<f64>,
    ) -> Result<Vec<f64>> {
        if values.iter().all(|&value| is_known(value, no_data)) {
            return self.mean(values, width);
        }
        let mut means = memory::zero_rows(self.groups.groups(), width)?;
        exec::for_each_chunk_mut(self.exec, &mut means, CHUNK, |chunk, means| {
            for (index, mean) in (chunk * CHUNK..).zip(means) {
                let members = &self.rows[self.groups.entries(index / width)];
                let value = |row: &u32| values[*row as usize * width + index % width];
                let known = members.iter().map(value).filter(|&value| is_known(value, no_data));
                *mean = match known.clone().count() {
                    0 => value(&members[0]),
                    count => known.sum::<f64>() / count as f64,
                };
            }
        });
        Ok(means)
    }

    /// For each voxel, a point with its most frequent value. The lowest value wins a tie.
    fn most_frequent(&self, attribute: &Attribute<'_>, no_data: Option<f64>) -> Result<Vec<usize>> {
        let dtype = attribute.dtype();
        let value = values_of(attribute);
        let number = |row: u32| match value(row) {
            _ if attribute.is_text() => 0.0,
            bytes => Column { name: "", dtype, bytes }.get(0),
        };
        self.choose(|_, members, sorted| {
            if members[1..].iter().all(|&row| value(row) == value(members[0])) {
                return None;
            }
            sorted.clear();
            sorted.extend(members.iter().filter(|&&row| is_known(number(row), no_data)));
            sorted.sort_unstable_by(|&a, &b| {
                number(b).total_cmp(&number(a)).then_with(|| value(b).cmp(value(a)))
            });
            let runs = sorted.chunk_by(|&a, &b| value(a) == value(b));
            runs.max_by_key(|run| run.len()).map(|run| run[0])
        })
    }

    /// A point of each voxel: the one that `pick` gives for its number, its points and some spare
    /// room, or else the first.
    fn choose(
        &self,
        pick: impl Fn(usize, &[u32], &mut Vec<u32>) -> Option<u32> + Sync,
    ) -> Result<Vec<usize>> {
        let mut chosen = memory::zeros(self.groups.groups())?;
        exec::for_each_chunk_mut(self.exec, &mut chosen, CHUNK, |chunk, chosen| {
            let mut spare = Vec::new();
            for (voxel, chosen) in (chunk * CHUNK..).zip(chosen) {
                let members = &self.rows[self.groups.entries(voxel)];
                *chosen = pick(voxel, members, &mut spare).unwrap_or(members[0]) as usize;
            }
        });
        Ok(chosen)
    }
}

fn is_known(value: f64, no_data: Option<f64>) -> bool {
    !value.is_nan() && Some(value) != no_data
}

/// The bytes of a point's values, or of its string.
fn values_of<'a>(attribute: &'a Attribute<'_>) -> impl Fn(u32) -> &'a [u8] + Sync {
    let bytes = if attribute.is_text() { &[] } else { attribute.bytes() };
    let len = attribute.width() * attribute.dtype().size();
    move |row| attribute.string(row as usize).unwrap_or_else(|| &bytes[row as usize * len..][..len])
}
