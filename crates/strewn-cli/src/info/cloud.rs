//! What `strewn info` says of a point cloud.

use serde_json::{Map, json};
use strewn_io::{Attribute, Unit};
use strewn_survey::Description;

use super::facts::Facts;

pub(super) fn facts(found: &Description) -> Facts {
    let Description { schema, points, finite, bounds, units, density, classes, .. } = found;
    let [min, max] = [0, 1].map(|corner| bounds.map(|bounds| bounds[corner]));
    let axes = ["x", "y", "z"].map(|name| (name, "float64".to_owned()));
    let attributes = schema.attributes().iter().map(|each| (each.name(), type_name(each)));
    let fields: Vec<_> = axes.into_iter().chain(attributes).collect();
    let system = schema.coordinate_system().map(|system| system.to_string());

    let stated = |unit: &Unit| (*unit != Unit::Unknown).then(|| unit.to_string());
    let types: Map<_, _> =
        fields.iter().map(|(name, kind)| ((*name).into(), json!(kind))).collect();
    let json = json!({
        "points": points, "finite": finite, "min": min, "max": max,
        "fields": Vec::from_iter(fields.iter().map(|field| field.0)), "types": types,
        "units": stated(&units.horizontal), "vertical_units": stated(&units.vertical),
        "coordinate_system": system, "density": density, "classes": classes,
    });

    let note = match *points as u64 - finite {
        0 => String::new(),
        unplaced => format!(" ({unplaced} with no position)"),
    };
    let corner = |at: Option<[f64; 3]>| at.map_or("none".into(), |at| at.map(short).join("  "));
    let area = if units.horizontal == Unit::Unknown { "unit" } else { "metre" };
    let class = |(code, count): (&u16, &u64)| {
        format!("{code:<3} {count:>10}  {:5.1}%", 100.0 * *count as f64 / *points as f64)
    };
    let width = fields.iter().map(|field| field.0.len()).max().unwrap_or(0).min(40);
    let lines = vec![
        ("points", vec![format!("{points}{note}")]),
        ("min", vec![corner(min)]),
        ("max", vec![corner(max)]),
        ("system", Vec::from_iter(system)),
        ("units", vec![units.to_string()]),
        ("density", density.iter().map(|d| format!("{d:.2} points a square {area}")).collect()),
        ("classes", classes.iter().map(class).collect()),
        ("fields", fields.iter().map(|(name, kind)| format!("{name:width$}  {kind}")).collect()),
    ];
    Facts { json, lines }
}

fn type_name(attribute: &Attribute<'_>) -> String {
    match attribute.width() {
        _ if attribute.is_text() => "text".into(),
        1 => attribute.dtype().to_string(),
        width => format!("{}[{width}]", attribute.dtype()),
    }
}

/// Without the digits that only scaling, or widening from `f32`, put there.
fn short(value: f64) -> String {
    let rounded = format!("{value:.12e}").parse().unwrap_or(value);
    let is_single = f64::from(value as f32) == value && value.abs() < 1e4;
    if is_single { format!("{:?}", value as f32) } else { format!("{rounded:?}") }
}
