//! `strewn segment`.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::ArgMatches;
use strewn::{DType, Element, memory, with_element};
use strewn_io::{Attribute, Cloud};
use strewn_model::features::{self, Column};
use strewn_model::{Model, Segmenter, Task, Tiles};

use crate::arguments::{Settings, required};
use crate::destinations;
use crate::picture::Picture;
use crate::report::{Progress, about, print, printable, warn};

/// The attribute that receives the codes.
const CLASSES: &str = "classification";

/// An input that fails goes to `fail`, and does not stop the others.
pub(crate) fn run(
    matches: &ArgMatches,
    settings: &Settings,
    fail: &mut dyn FnMut(anyhow::Error),
) -> Result<()> {
    let model_path: &PathBuf = required(matches, "MODEL");
    let inputs: Vec<&PathBuf> = matches.get_many("FILE").into_iter().flatten().collect();
    let tiles = matches.get_one("tile").map_or(Tiles::Automatic, |&size| Tiles::Size(size));
    let model = Model::open(model_path, &settings.pool).map_err(about(model_path))?;
    let mut segmenter = Segmenter::new(&model, tiles).map_err(about(model_path))?;
    let picture_path = matches.get_one::<PathBuf>("picture");
    if let Some(path) = picture_path {
        let is_png =
            path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("png"));
        ensure!(is_png, "{}: a picture's name must end in .png", path.display());
    }
    let output: &PathBuf = required(matches, "output");
    let outputs = destinations::for_labels(&inputs, output, settings)?;
    // The picture may go into the folder that was just made.
    picture_path.map_or(Ok(()), |path| destinations::check_place(path))?;

    if let (Tiles::Size(size), Some(overlap)) = (tiles, segmenter.overlap())
        && size < overlap / 4.0
    {
        let advice = "so larger tiles would be much faster";
        warn(
            model_path,
            format_args!("every tile needs an overlap of {overlap:.1} around it, {advice}"),
        );
    }

    let mut picture = picture_path.map(|_| Picture::new(inputs.len()));
    let mut any_done = false;
    for (input, output) in inputs.into_iter().zip(&outputs) {
        let outcome = label_file(input, output, &mut segmenter, picture.as_mut(), settings);
        any_done |= outcome.map_err(&mut *fail).is_ok();
    }
    match (picture, picture_path) {
        (Some(picture), Some(path)) if any_done => picture.save(path, &segmenter.task().classes),
        _ => Ok(()),
    }
}

fn label_file(
    input: &Path,
    output: &Path,
    segmenter: &mut Segmenter<'_>,
    picture: Option<&mut Picture>,
    settings: &Settings,
) -> Result<()> {
    let mut cloud = Progress::of("reading", input).during(|_| settings.read(input))?;
    let columns: Vec<_> = cloud.attributes().iter().filter_map(as_column).collect();
    let view = features::Cloud { positions: cloud.positions(), columns: &columns };
    let labels = Progress::measured("labelling", input)
        .during(|bar| segmenter.label(view, &mut |share| bar.set(share), &settings.pool))
        .map_err(about(input))?;
    let task = segmenter.task();
    let unlabelled = labels.iter().filter(|label| label.is_none()).count();
    if unlabelled > 0 {
        let cause = "have a position or a feature that is NaN or infinite";
        warn(input, format_args!("{unlabelled} points {cause}, and are left unlabelled"));
    }
    store_codes(&mut cloud, &labels, task).map_err(about(input))?;
    Progress::of("writing", output).during(|_| settings.write(output, &cloud))?;
    if let Some(picture) = picture {
        picture.add(cloud.positions(), &labels);
    }
    print(printable(format_args!("{}: {}", output.display(), summary(&labels, task))))
}

fn as_column<'a>(attribute: &'a Attribute<'_>) -> Option<Column<'a>> {
    let (name, dtype) = (attribute.name(), attribute.dtype());
    (attribute.width() == 1 && !attribute.is_text()).then(|| Column {
        name,
        dtype,
        bytes: attribute.bytes(),
    })
}

/// A point with no label keeps the class that it had. So does the attribute its type, if it can.
fn store_codes(cloud: &mut Cloud<'_>, labels: &[Option<u16>], task: &Task) -> Result<()> {
    let (old, spare) = (cloud.attribute(CLASSES).and_then(as_column), task.unlabelled_code());
    let highest = task.classes.iter().map(|class| class.code).fold(spare, u16::max);
    let holds = |&dtype: &DType| {
        dtype != DType::Bool && with_element!(dtype, T => T::HIGHEST.to_f64()) >= highest.into()
    };
    let choices = old.map_or([DType::U8, DType::U16], |old| [old.dtype, DType::I32]);
    let dtype = choices.into_iter().find(holds).unwrap_or(DType::I32);
    let mut codes = memory::zeros(labels.len())?;
    for (row, (code, label)) in codes.iter_mut().zip(labels).enumerate() {
        *code = match label {
            Some(class) => task.classes[usize::from(*class)].code.into(),
            None => old.map_or(spare.into(), |old| old.get(row)),
        };
    }
    Ok(cloud.set_attribute(Attribute::from_f64(CLASSES, dtype, 1, &codes)?)?)
}

fn summary(labels: &[Option<u16>], task: &Task) -> String {
    let mut counts = vec![0usize; task.classes.len()];
    labels.iter().flatten().for_each(|&class| counts[usize::from(class)] += 1);
    let found = task.classes.iter().zip(counts).filter(|(_, count)| *count > 0);
    let parts = found.map(|(class, count)| format!(", {count} {} ({})", class.name, class.code));
    format!("{} points{}", labels.len(), parts.collect::<String>())
}
