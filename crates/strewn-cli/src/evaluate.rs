//! `strewn evaluate`.

use anyhow::Result;
use strewn_survey::{Evaluation, evaluate};

use crate::arguments::Evaluate;
use crate::model;
use crate::report::{self, print, print_table};
use crate::watcher::Watcher;

/// The JSON lists them all.
const WORST_FILES: usize = 10;

/// Gives the number of inputs that failed.
pub(crate) fn run(Evaluate { model, json, attribute, tiling, clouds }: &Evaluate) -> Result<usize> {
    let pool = clouds.reading.pool()?;
    let options = tiling.options(clouds);
    let model = model::open(model, options.tile, &pool)?;
    let files = report::find_inputs(&clouds.inputs)?.files;
    let scores =
        evaluate(&model, &files, attribute.as_deref(), &options, &Watcher::new(&files), &pool)?;
    scores.failures.iter().for_each(|(_, error)| report::error(error));
    match scores.files.len() {
        0 => {}
        _ if *json => print(scores.to_json())?,
        _ => print_tables(&scores)?,
    }
    Ok(scores.failures.len())
}

fn share(value: Option<f64>) -> String {
    value.map_or("-".into(), |value| format!("{value:.3}"))
}

fn print_tables(scores: &Evaluation) -> Result<()> {
    let Evaluation { classes, confusion, ground, unscored, files, .. } = scores;
    let names = || classes.iter().map(|class| class.name.clone());
    let heading = |cells: &[&str]| Vec::from_iter(cells.iter().map(|&cell| String::from(cell)));

    let mut rows = vec![heading(&["class", "IoU", "precision", "recall", "points"])];
    rows.extend(names().zip(confusion.scores()).map(|(name, each)| {
        vec![
            name,
            share(each.iou),
            share(each.precision),
            share(each.recall),
            each.points.to_string(),
        ]
    }));
    print_table(&rows)?;

    let mut rows = vec![Vec::from_iter(["truth \\ label".into()].into_iter().chain(names()))];
    rows.extend(
        names().zip(confusion.rows()).chain([("other codes".into(), confusion.others())]).map(
            |(name, counts)| [name].into_iter().chain(counts.iter().map(u64::to_string)).collect(),
        ),
    );
    print("")?;
    print_table(&rows)?;

    if files.len() > 1 {
        let mut rows =
            vec![heading(&["worst files", "mean IoU", "accuracy", "terrain (m)", "points"])];
        rows.extend(files.iter().take(WORST_FILES).map(|file| {
            let name = file.path.display().to_string();
            let terrain = share(file.ground.and_then(|ground| ground.terrain()));
            vec![name, share(file.miou), share(file.accuracy), terrain, file.points.to_string()]
        }));
        print("")?;
        print_table(&rows)?;
    }
    if let Some(ground) = ground {
        let percent =
            |value: Option<f64>| value.map_or("-".into(), |value| format!("{:.2}%", 100.0 * value));
        print(format_args!(
            "\nground: Type I error {}, Type II {}, total {}; terrain error {} m (RMS)",
            percent(ground.type_1()),
            percent(ground.type_2()),
            percent(ground.total()),
            share(ground.terrain())
        ))?;
    }
    let miou = share(confusion.miou());
    let accuracy = share(confusion.accuracy());
    print(format_args!(
        "\nmiou {miou}, accuracy {accuracy}, over {} points; {unscored} others are not scored",
        confusion.points()
    ))?;
    print(
        "As in the papers, IoU and accuracy leave out points of other codes. Precision counts them.",
    )
}
