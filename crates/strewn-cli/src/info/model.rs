//! What `strewn info` says of a model.

use serde_json::{Map, json};
use strewn_model::Model;
use strewn_survey::{Options, Pipeline};

use super::facts::Facts;

pub(super) fn facts(model: &Model) -> Facts {
    let version = model.format_version();
    let dimension = model.dimension();
    let channels = model.channels();
    let mut json = json!({
        "format_version": version, "dimension": dimension, "channels": channels,
        "outputs": model.output_names(), "quantized": model.is_quantized(),
    });
    let number = if model.is_quantized() { "int8" } else { "float32" };
    let mut lines = vec![
        (
            "model",
            vec![format!("format {version}, {dimension} axes, {channels} channels, {number}")],
        ),
        ("outputs", model.output_names().to_vec()),
    ];
    let Ok((pipeline, task)) = Pipeline::of_model(model, &Options::default(), false) else {
        return Facts { json, lines };
    };

    let context = Some(pipeline.reach()).filter(|reach| reach.is_finite());
    let unit = task.unit.as_ref().map(|unit| &unit.name);
    let training = task.training.as_ref();
    let features = Vec::from_iter(task.features.iter().map(ToString::to_string));
    let codes = task.classes.iter().map(|class| (&class.name, Vec::from_iter(class.codes())));
    json["voxel_size"] = json!(task.voxel_size);
    json["units"] = json!(unit);
    json["context"] = json!(context);
    json["terrain"] = json!(model.terrain().is_some());
    json["vegetation_heights"] = json!(task.vegetation_heights);
    json["density"] = json!(training.map(|training| training.density));
    json["features"] = json!(features);
    json["ranges"] = json!(training.map(|training| &training.ranges));
    json["classes"] =
        Map::from_iter(codes.clone().map(|(name, codes)| (name.clone(), json!(codes)))).into();

    let density = training.map(|training| format!("{:.2} points a square metre", training.density));
    let class = |(name, codes): (_, Vec<u16>)| {
        format!("{name}={}", Vec::from_iter(codes.iter().map(u16::to_string)).join(","))
    };
    lines.extend([
        ("voxel", vec![task.voxel_size.to_string()]),
        ("units", vec![unit.cloned().unwrap_or("not recorded".into())]),
        ("context", vec![context.map_or("the whole cloud".into(), |reach| format!("{reach:.1}"))]),
        ("density", Vec::from_iter(density)),
        ("classes", codes.map(class).collect()),
        ("inputs", features),
    ]);
    Facts { json, lines }
}
