//! `strewn evaluate`.

use anyhow::Result;
use clap::ArgMatches;
use strewn_survey::Evaluation;

use crate::arguments::{self, Settings};
use crate::report::{self, print, print_table};
use crate::watcher::Watcher;

/// The JSON lists them all.
const WORST_FILES: usize = 10;

/// Gives the number of inputs that failed.
pub(crate) fn run(matches: &ArgMatches, settings: &Settings) -> Result<usize> {
    let (model, options) = arguments::network(matches, settings)?;
    let files = arguments::inputs(matches)?.files;
    let scores =
        strewn_survey::evaluate(&model, &files, &options, &Watcher::new(&files), &settings.pool)?;
    scores.failures.iter().for_each(|(_, error)| report::error(error));
    match scores.files.len() {
        0 => {}
        _ if matches.get_flag("json") => print(scores.to_json())?,
        _ => print_tables(&scores)?,
    }
    Ok(scores.failures.len())
}

fn share(value: Option<f64>) -> String {
    value.map_or("-".into(), |value| format!("{value:.3}"))
}

fn print_tables(Evaluation { classes, confusion, unscored, files, .. }: &Evaluation) -> Result<()> {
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
    rows.extend(names().zip(confusion.rows()).map(|(name, counts)| {
        [name].into_iter().chain(counts.iter().map(u64::to_string)).collect()
    }));
    print("")?;
    print_table(&rows)?;

    if files.len() > 1 {
        let mut rows = vec![heading(&["worst files", "mean IoU", "accuracy", "points"])];
        rows.extend(files.iter().take(WORST_FILES).map(|file| {
            let name = file.path.display().to_string();
            vec![name, share(file.miou), share(file.accuracy), file.points.to_string()]
        }));
        print("")?;
        print_table(&rows)?;
    }
    let (miou, accuracy) = (share(confusion.miou()), share(confusion.accuracy()));
    print(format_args!(
        "\nmiou {miou}, accuracy {accuracy}, over {} points; {unscored} others are not scored",
        confusion.points()
    ))
}
