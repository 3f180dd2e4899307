//! `strewn quantize`.

use anyhow::Result;
use strewn_survey::{Quantized, quantize};

use crate::arguments::Quantize;
use crate::report::{find_inputs, print, printable};
use crate::watcher::Watcher;

pub(crate) fn run(Quantize { model, output, clouds }: &Quantize) -> Result<()> {
    let pool = clouds.reading.pool()?;
    let files = find_inputs(&clouds.inputs)?.files;
    let Quantized { changed, points, .. } =
        quantize(model, &files, output, &clouds.options(), &Watcher::new(&files), &pool)?;
    let share = 100.0 * changed as f64 / points as f64;
    let name = printable(output.display());
    print(format_args!("{name}: {changed} of {points} labels changed ({share:.2}%)"))
}
