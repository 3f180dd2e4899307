//! The range of a cloud's colours, and their exact values beside bytes.

use strewn::DType;

use crate::attribute::Attribute;
use crate::cloud::Cloud;
use crate::error::Result;
use crate::names::{COLOURS, EXACT_PREFIX};
use crate::numbers::nearest;

/// Present in the metadata if the colours came from beside bytes, and so go back there.
pub(crate) const RESTORED: &str = "colours.restored";

/// Red, green and blue, with the channel named `fourth` if that is of their type and range.
pub(crate) struct Colours<'a> {
    pub(crate) channels: Vec<&'a Attribute<'a>>,
    /// The value of a channel at its brightest.
    pub(crate) full: f64,
}

fn fits(channel: &Attribute<'_>, full: f64) -> Result<bool> {
    Ok(!channel.to_f64()?.iter().any(|&value| value < 0.0 || value > full))
}

impl<'a> Colours<'a> {
    /// They span the first of 0 to 1 (floats only), 255 and 65535 that holds them all. None if there
    /// are none, or none does.
    pub(crate) fn of(cloud: &'a Cloud<'_>, prefix: &str, fourth: &str) -> Result<Option<Self>> {
        let find = |name: &str| cloud.scalar(&format!("{prefix}{name}"));
        let Some(mut channels) = COLOURS.into_iter().map(find).collect::<Option<Vec<_>>>() else {
            return Ok(None);
        };
        let is_float = channels.iter().all(|channel| channel.dtype().is_float());
        for full in [1.0, 255.0, 65535.0].into_iter().skip(usize::from(!is_float)) {
            if fits(channels[0], full)? && fits(channels[1], full)? && fits(channels[2], full)? {
                if let Some(fourth) = find(fourth)
                    && fourth.dtype() == channels[0].dtype()
                    && fits(fourth, full)?
                {
                    channels.push(fourth);
                }
                return Ok(Some(Self { channels, full }));
            }
        }
        Ok(None)
    }

    /// Each channel from 0 to 65535.
    pub(crate) fn to_words(&self) -> Result<Vec<Attribute<'static>>> {
        let widen = |channel: &&Attribute<'_>| {
            let mut values = channel.to_f64()?;
            values.iter_mut().for_each(|value| *value *= 65535.0 / self.full);
            Ok(Attribute::from_f64(channel.name(), DType::U16, 1, &values)?)
        };
        self.channels.iter().map(widen).collect()
    }

    /// Each channel from 0 to 255, and whether widening that gives them all back.
    pub(crate) fn to_bytes(&self) -> Result<(Vec<Attribute<'static>>, bool)> {
        let mut is_exact = true;
        let mut narrowed = Vec::new();
        for channel in &self.channels {
            let mut values = channel.to_f64()?;
            for value in &mut values {
                let exact = *value * 255.0 / self.full;
                // Writers widen a byte by 256 or by 257, and a shift undoes both.
                *value =
                    if self.full > 255.0 { (*value as u16 >> 8).into() } else { nearest(exact) };
                is_exact &= (*value - exact).abs() < 1e-3;
            }
            narrowed.push(Attribute::from_f64(channel.name(), DType::U8, 1, &values)?);
        }
        Ok((narrowed, is_exact))
    }
}

/// Gives colours the exact values that lie beside them, unless a program has changed only the bytes.
pub(crate) fn restore(cloud: &mut Cloud<'_>) -> Result<()> {
    let Some(exact) = Colours::of(cloud, EXACT_PREFIX, "alpha")? else { return Ok(()) };
    let plain = |channel: &Attribute<'_>| channel.name()[EXACT_PREFIX.len()..].to_owned();
    let bytes = exact.to_bytes()?.0;
    let is_current = bytes.iter().all(|channel| {
        cloud.scalar(&plain(channel)).is_some_and(|held| held.bytes() == channel.bytes())
    });
    for channel in bytes.iter().filter(|_| is_current) {
        if let Some(mut exact) = cloud.remove_attribute(channel.name()) {
            exact.name = plain(channel);
            cloud.set_attribute(exact)?;
            cloud.metadata.insert(RESTORED.into(), vec![]);
        }
    }
    Ok(())
}
