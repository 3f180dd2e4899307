//! The kinds of feature, and their text form.

use std::fmt::{self, Display};
use std::iter::successors;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result, ensure};

/// The most offsets, clamps and fallbacks around one feature.
const MAX_MODIFIERS: usize = 16;

/// One input channel.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case", deny_unknown_fields)]
#[non_exhaustive]
pub enum Feature {
    /// One of the cloud's attributes, in any letter case, or else `x`, `y` or `z`.
    Attribute {
        /// The attribute's name.
        name: String,
        /// What it is multiplied by.
        scale: f64,
    },
    /// The same value everywhere, which lets a convolution see which voxels exist.
    Constant {
        /// That value.
        value: f64,
    },
    /// The height above the lowest point nearby, by
    /// [`height_above_lowest`](strewn::coords::height_above_lowest).
    Height {
        /// How far that point may be, horizontally.
        distance: f64,
        /// What the height is multiplied by.
        scale: f64,
    },
    /// Another feature, plus a number.
    Offset {
        /// That feature.
        feature: Box<Feature>,
        /// What is added to it.
        offset: f64,
    },
    /// Another feature, held within bounds. A NaN stays one.
    Clamp {
        /// That feature.
        feature: Box<Feature>,
        /// Its least value, if it has one.
        #[serde(skip_serializing_if = "Option::is_none")]
        min: Option<f64>,
        /// Its greatest value, if it has one.
        #[serde(skip_serializing_if = "Option::is_none")]
        max: Option<f64>,
    },
    /// Another feature, or a constant for a cloud that lacks its attribute.
    Fallback {
        /// That feature.
        feature: Box<Feature>,
        /// What stands in for it.
        value: f64,
    },
}

impl Feature {
    /// The name of the attribute that it reads, if it reads one.
    pub fn attribute(&self) -> Option<&str> {
        self.layers().find_map(|layer| match layer {
            Self::Attribute { name, .. } => Some(name.as_str()),
            _ => None,
        })
    }

    /// Whether it has a value for a cloud that lacks its attribute.
    pub fn has_fallback(&self) -> bool {
        self.layers().any(|layer| matches!(layer, Self::Fallback { .. }))
    }

    /// How far from a point, along x and along y, another may change its value.
    pub fn reach(&self) -> f64 {
        match self {
            // Four columns of a quarter of the distance, and the point's own.
            Self::Height { distance, .. } => 1.25 * distance,
            Self::Attribute { .. } | Self::Constant { .. } => 0.0,
            Self::Offset { feature, .. }
            | Self::Clamp { feature, .. }
            | Self::Fallback { feature, .. } => feature.reach(),
        }
    }

    /// Itself, then the feature that it modifies, and so on.
    fn layers(&self) -> impl Iterator<Item = &Self> {
        successors(Some(self), |layer| match layer {
            Self::Offset { feature, .. }
            | Self::Clamp { feature, .. }
            | Self::Fallback { feature, .. } => Some(&**feature),
            Self::Attribute { .. } | Self::Constant { .. } | Self::Height { .. } => None,
        })
    }

    pub(crate) fn check(&self) -> Result<()> {
        for (depth, layer) in self.layers().enumerate() {
            ensure!(
                depth <= MAX_MODIFIERS,
                Input,
                "a feature has more than {MAX_MODIFIERS} modifiers"
            );
            let numbers = match *layer {
                Self::Attribute { scale: number, .. }
                | Self::Constant { value: number }
                | Self::Offset { offset: number, .. }
                | Self::Fallback { value: number, .. } => [Some(number), None],
                Self::Height { distance, scale } => {
                    ensure!(
                        distance > 0.0 && distance.is_finite(),
                        Input,
                        "the distance is {distance}, but must be positive and finite"
                    );
                    [Some(scale), None]
                }
                Self::Clamp { min, max, .. } => {
                    ensure!(min.or(max).is_some(), Input, "a clamp needs a min or a max");
                    [min, max]
                }
            };
            for number in numbers.into_iter().flatten() {
                ensure!(
                    number.is_finite(),
                    Input,
                    "a feature's scale or value is {number}, not finite"
                );
            }
            if let [Some(min), Some(max)] = numbers {
                ensure!(min <= max, Input, "a clamp's min {min} is above its max {max}");
            }
        }
        Ok(())
    }

    fn plain(name: &str, numbers: &[f64]) -> Option<Self> {
        let or_one = |rest: &[f64]| rest.first().copied().unwrap_or(1.0);
        Some(match (name, numbers) {
            ("height", &[distance, ref rest @ ..]) if rest.len() < 2 => {
                Self::Height { distance, scale: or_one(rest) }
            }
            ("constant", [] | [_]) => Self::Constant { value: or_one(numbers) },
            (_, [] | [_]) if !["", "height"].contains(&name) => {
                Self::Attribute { name: name.into(), scale: or_one(numbers) }
            }
            _ => return None,
        })
    }

    /// With a modifier such as `max=2`. A min and a max side by side make one clamp.
    fn modified(self, word: &str) -> Option<Self> {
        let (key, number) = word.split_once('=')?;
        let number = number.trim().parse().ok()?;
        Some(match (key.trim(), self) {
            ("min", Self::Clamp { feature, min: None, max }) => {
                Self::Clamp { feature, min: Some(number), max }
            }
            ("max", Self::Clamp { feature, min, max: None }) => {
                Self::Clamp { feature, min, max: Some(number) }
            }
            ("min", inner) => Self::Clamp { feature: inner.into(), min: Some(number), max: None },
            ("max", inner) => Self::Clamp { feature: inner.into(), min: None, max: Some(number) },
            ("offset", inner) => Self::Offset { feature: inner.into(), offset: number },
            ("fallback", inner) => Self::Fallback { feature: inner.into(), value: number },
            _ => return None,
        })
    }
}

/// Reads `height:DISTANCE[:SCALE]`, `constant[:VALUE]` or `ATTRIBUTE[:SCALE]`, and then any of
/// `:offset=N`, `:min=N`, `:max=N` and `:fallback=N`, which apply from left to right.
impl FromStr for Feature {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let malformed = || {
            Error::Input(format!(
                "the feature '{}' is not height:DISTANCE[:SCALE], constant[:VALUE] or \
                 ATTRIBUTE[:SCALE], followed by any of :offset=N, :min=N, :max=N and :fallback=N",
                text.escape_debug()
            ))
        };
        let mut words = text.split(':').peekable();
        let name = words.next().unwrap_or_default();
        let numbers = std::iter::from_fn(|| words.next_if(|word| !word.contains('=')));
        let numbers: Option<Vec<f64>> = numbers.map(|word| word.trim().parse().ok()).collect();
        let plain =
            numbers.and_then(|numbers| Self::plain(name, &numbers)).ok_or_else(malformed)?;
        plain.check()?;
        words.try_fold(plain, |inner, word| {
            let feature = inner.modified(word).ok_or_else(malformed)?;
            feature.check().map(|()| feature)
        })
    }
}

/// Writes the form that [`FromStr`] reads.
impl Display for Feature {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let factor =
            |&number: &f64| if number == 1.0 { String::new() } else { format!(":{number}") };
        match self {
            Self::Attribute { name, scale } => write!(out, "{name}{}", factor(scale)),
            Self::Constant { value } => write!(out, "constant{}", factor(value)),
            Self::Height { distance, scale } => write!(out, "height:{distance}{}", factor(scale)),
            Self::Offset { feature, offset } => write!(out, "{feature}:offset={offset}"),
            Self::Fallback { feature, value } => write!(out, "{feature}:fallback={value}"),
            Self::Clamp { feature, min, max } => {
                write!(out, "{feature}")?;
                min.iter().try_for_each(|min| write!(out, ":min={min}"))?;
                max.iter().try_for_each(|max| write!(out, ":max={max}"))
            }
        }
    }
}
