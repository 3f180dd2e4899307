//! The units of a file's positions.

use std::fmt;
use std::str::FromStr;

use strewn_io::{CoordinateSystem, Unit};

use crate::error::Error;

/// A unit's name in messages, its length in metres, and what else people call it.
const KNOWN: [(&str, f64, &[&str]); 5] = [
    ("metre", 1.0, &["m", "meter", "metres", "meters"]),
    ("foot", 0.3048, &["ft", "feet", "internationalfoot", "internationalfeet"]),
    (
        "US survey foot",
        1200.0 / 3937.0,
        &["usft", "ftus", "usfoot", "usfeet", "ussurveyfeet", "surveyfoot", "surveyfeet"],
    ),
    ("centimetre", 0.01, &["cm", "centimeter", "centimetres", "centimeters"]),
    ("millimetre", 0.001, &["mm", "millimeter", "millimetres", "millimeters"]),
];

/// The unit of x and y, and that of z.
#[derive(Debug, Clone, PartialEq)]
pub struct Units {
    /// Of x and y.
    pub horizontal: Unit,
    /// Of z.
    pub vertical: Unit,
}

impl Units {
    /// What a coordinate system states. Unless it says otherwise, z is in the length of x and y.
    pub fn of(system: Option<&CoordinateSystem>) -> Self {
        let horizontal = system.map_or(Unit::Unknown, |system| system.horizontal_unit().clone());
        let stated = system.map(CoordinateSystem::vertical_unit);
        let vertical = [stated, Some(&horizontal)].into_iter().flatten();
        let vertical = vertical.into_iter().find(|unit| unit.metres().is_some());
        Self { vertical: vertical.cloned().unwrap_or(Unit::Unknown), horizontal }
    }

    /// What x, y and z are multiplied by to be in a unit of this many metres. An axis whose unit is
    /// not known is taken to be in that one already.
    pub fn scale_to(&self, metres: f64) -> [f64; 3] {
        [&self.horizontal, &self.horizontal, &self.vertical]
            .map(|unit| unit.metres().map_or(1.0, |own| own / metres))
    }
}

impl fmt::Display for Units {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { horizontal, vertical } = self;
        if vertical == horizontal || *vertical == Unit::Unknown {
            return horizontal.fmt(formatter);
        }
        write!(formatter, "{horizontal}, with z in {vertical}")
    }
}

/// Reads `UNIT` or `HORIZONTAL,VERTICAL`, where a unit is a name or a length in metres.
impl FromStr for Units {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let (horizontal, vertical) = text.split_once(',').unwrap_or((text, text));
        // Else "0,3048" would be taken for two units.
        let is_one_number = text.contains(',') && text.replace(',', ".").parse::<f64>().is_ok();
        match (unit(horizontal), unit(vertical)) {
            (Some(horizontal), Some(vertical)) if !is_one_number => {
                Ok(Self { horizontal, vertical })
            }
            _ => Err(Error::Input(format!(
                "the units {text:?} are not metre, foot, us-foot, cm, mm or a length in metres \
                 such as 0.3048, nor two of those with a comma, for x and y and then for z"
            ))),
        }
    }
}

fn unit(text: &str) -> Option<Unit> {
    let letters = |name: &str| name.to_lowercase().replace([' ', '-', '_'], "");
    let word = letters(text);
    let known =
        KNOWN.iter().find(|(name, _, more)| letters(name) == word || more.contains(&&*word));
    let (name, metres) = match known {
        Some(&(name, metres, _)) => (name.to_owned(), metres),
        None => text.trim().parse().ok().map(|metres: f64| (format!("{metres} m"), metres))?,
    };
    (metres > 0.0 && metres.is_finite()).then_some(Unit::Length { name, metres })
}
