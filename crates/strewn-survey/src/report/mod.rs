//! One page on a delivery, which fetches nothing and runs no script.

mod maps;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::io::Write;
use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use strewn_io::printable;
use strewn_model::Class;

use crate::error::{Result, ensure};
use crate::picture::{Colour, Picture, class_colour};
use crate::points::VEGETATION;
use crate::surface::{Inspection, Maps, PROFILE, Peak};

/// With the maps, which take at most 14 MB, the page stays under 20.
const TABLE_BYTES: usize = 4_000_000;
/// The most frequent classes get columns and keys.
const MOST_CLASSES: usize = 40;
const PEAK_KINDS: [&str; 2] = ["spike", "pit"];
/// LAS's names for the codes from 0 on.
const LAS_NAMES: &str = "never classified,unclassified,ground,low vegetation,medium vegetation,\
    high vegetation,building,low noise,key point,water,rail,road,overlap,guard wire,conductor,\
    tower,connector,bridge deck,high noise";

/// What is said of one output.
pub(crate) struct Entry<'a> {
    pub(crate) name: Cow<'a, str>,
    pub(crate) warnings: Vec<String>,
    pub(crate) error: Option<&'a str>,
}

/// A class that the outputs have.
struct Key {
    code: u16,
    name: String,
    colour: Colour,
}

pub(crate) fn check_name(path: &Path) -> Result<()> {
    let ending = path.extension().unwrap_or_default().to_ascii_lowercase();
    ensure!(
        ending == "html" || ending == "htm",
        "{}: a report's name must end in .html",
        path.display()
    );
    Ok(())
}

pub(crate) fn write(
    path: &Path,
    found: &Inspection,
    entries: &[Entry<'_>],
    classes: &[Class],
) -> Result<()> {
    let mut totals = BTreeMap::new();
    for (&code, count) in found.counts.iter().flatten() {
        *totals.entry(code).or_default() += count;
    }
    let mut keys = Vec::from_iter(totals.keys().map(|&code| Key::new(code, classes)));
    let mut colours = vec![Colour::default(); 1 << 16];
    keys.iter().for_each(|key| colours[usize::from(key.code)] = key.colour);
    keys.sort_by_key(|key| std::cmp::Reverse(totals[&key.code]));
    keys.truncate(MOST_CLASSES);
    keys.sort_by_key(|key| key.code);

    let mut page = format!(
        "<!doctype html>\n<html lang=en><meta charset=utf-8>\n\
         <meta name=viewport content='width=device-width'>\n\
         <meta http-equiv=Content-Security-Policy \
         content=\"default-src 'none'; img-src data:; style-src 'unsafe-inline'\">\n\
         <title>Classification report</title>\n<style>\n{}</style>\n\
         <h1>Classification report</h1>\n{}",
        include_str!("style.css"),
        summary(found, entries, totals.values().sum()),
    );
    page.extend(found.maps.iter().map(|maps| place(maps, found, entries, &keys, &colours)));
    for (kind, peaks) in PEAK_KINDS.into_iter().zip(&found.peaks) {
        page += &format!("<h2>The largest {kind}s in the ground</h2>\n");
        page += if peaks.is_empty() { "<p>None reaches 0.1 m.</p>\n" } else { "" };
        let figures = (1..).zip(peaks).map(|(number, peak)| profile(kind, number, peak, entries));
        page += &format!("<div class='figures profiles'>\n{}</div>\n", String::from_iter(figures));
    }
    page += &table(found, entries, &keys, &totals);
    Ok(strewn_io::write_atomically(path, |file| file.write_all(page.as_bytes()))?)
}

impl Key {
    fn new(code: u16, classes: &[Class]) -> Self {
        let listed = classes.iter().find(|class| class.codes().any(|own| own == code));
        let is_finer = |class: &&Class| class.name == "vegetation" && VEGETATION.contains(&code);
        let own = listed.filter(|class| !is_finer(class)).map(|class| &class.name[..]);
        let name = own.or(LAS_NAMES.split(',').nth(code.into())).unwrap_or("class");
        let hue = if own.is_none() && code <= 1 { "other" } else { name };
        let short = String::from_iter(name.chars().take(60));
        Self {
            code,
            name: format!("{} ({code})", text(&short)),
            colour: class_colour(code.into(), hue),
        }
    }
}

/// Words that stay words in a page.
fn text(words: &str) -> String {
    let entities = [('&', "&amp;"), ('<', "&lt;"), ('>', "&gt;"), ('"', "&quot;"), ('\'', "&#39;")];
    let escape = |words: String, (letter, entity)| words.replace(letter, entity);
    entities.into_iter().fold(printable(words).to_string(), escape)
}

/// With commas between the thousands.
fn grouped(number: usize) -> String {
    match number / 1000 {
        0 => number.to_string(),
        thousands => format!("{},{:03}", grouped(thousands), number % 1000),
    }
}

/// To three digits.
fn rounded(value: f64) -> String {
    format!("{value:.*}", (2.0 - value.abs().log10().floor()).clamp(0.0, 6.0) as usize)
}

fn files(count: usize) -> String {
    format!("{} file{}", grouped(count), if count == 1 { "" } else { "s" })
}

fn summary(found: &Inspection, entries: &[Entry<'_>], points: usize) -> String {
    let failed = entries.iter().filter(|entry| entry.error.is_some()).count();
    let warned = entries.iter().filter(|entry| !entry.warnings.is_empty()).count();
    let mut line = format!(
        "<p>{} points in {}, classified by strewn {}. <a href=#files>{failed} failed, and {warned} \
         had warnings</a>.",
        grouped(points),
        files(entries.len() - failed),
        env!("CARGO_PKG_VERSION"),
    );
    if found.places > found.maps.len() {
        let drawn = found.maps.len();
        line += &format!(
            " They lie in {} places, of which the {drawn} largest are drawn.",
            found.places
        );
    }
    line + "</p>\n"
}

fn swatch([red, green, blue]: Colour, label: &str) -> String {
    format!(
        "<span class=key><i style='background:#{red:02x}{green:02x}{blue:02x}'></i>{label}</span> "
    )
}

fn figure(picture: &Picture, title: &str, style: &str, marks: &str, caption: &str) -> String {
    format!(
        "<figure><div class='map {style}'><img alt='{title}' src=\"data:image/png;base64,{}\">{marks}\
         </div><figcaption><b>{title}.</b> {caption}</figcaption></figure>\n",
        STANDARD.encode(picture.png())
    )
}

fn place(
    maps: &Maps,
    found: &Inspection,
    entries: &[Entry<'_>],
    keys: &[Key],
    colours: &[Colour],
) -> String {
    let mut marks = String::new();
    for (kind, peaks) in PEAK_KINDS.into_iter().zip(&found.peaks) {
        for (number, peak) in (1..).zip(peaks) {
            marks.extend(maps.locate(peak).map(|shares| {
                let [left, top] = shares.map(|share| 100.0 * share);
                format!("<a class={kind} href=#{kind}{number} style='left:{left:.2}%;top:{top:.2}%'>{number}</a>")
            }));
        }
    }
    let rings =
        "Rings mark the <span class=spike>spikes</span> and the <span class=pit>pits</span> below.";
    let legend = String::from_iter(keys.iter().map(|key| swatch(key.colour, &key.name)));
    let (density, median) = maps::density(maps);
    let steps = (-2..).zip(maps::DENSITY_COLOURS);
    let scale = steps.map(|(power, colour)| swatch(colour, &rounded(median * 2f64.powi(power))));
    let scale =
        format!("Points on a square metre, around their median: {}", String::from_iter(scale));
    let figures = [
        figure(&maps::relief(maps), "Shaded relief of the ground", "", &marks, rings),
        figure(&maps::classes(maps, colours), "Classes from above", "blocks", "", &legend),
        figure(&density, "Density", "blocks", "", &scale),
    ];
    let mut title = text(&entries[maps.files[0]].name);
    if maps.files.len() > 1 {
        title += &format!(" and {} around it", files(maps.files.len() - 1));
    }
    let system = maps.system.as_ref().map_or("No stated system".into(), ToString::to_string);
    let [[west, south], [east, north]] = maps.bounds;
    format!(
        "<h2>{title}</h2>\n<p>{}. x runs from {west:.1} to {east:.1}, and y from {south:.1} to \
         {north:.1}. North is up, a pixel is {} m wide, and white has no data.</p>\n\
         <div class=figures>\n{}</div>\n",
        text(&String::from_iter(system.chars().take(300))),
        rounded(maps.pixel()),
        figures.concat(),
    )
}

fn profile(kind: &str, number: usize, peak: &Peak, entries: &[Entry<'_>]) -> String {
    let heights = peak.profile.iter().map(|point| point[1]);
    let low = heights.clone().fold(0.0, f64::min);
    let high = heights.fold(0.0, f64::max);
    let span = (high - low).max(1.0);
    let draw = |[along, up]: [f64; 2]| {
        [150.0 + 145.0 * along / PROFILE, 65.0 - 100.0 * (up - low.midpoint(high)) / span]
    };
    let dots =
        peak.profile.iter().map(|&point| draw(point)).map(|[x, y]| format!("M{x:.1} {y:.1}h0"));
    let [across, down] = draw([0.0; 2]);
    let [x, y, z] = peak.position;
    format!(
        "<figure id={kind}{number}><svg class={kind} viewBox='0 0 300 140' role=img \
         aria-label='The ground from west to east'><path d='{}'/>\
         <circle cx='{across:.1}' cy='{down:.1}' r='5'/>\
         <text x='4' y='135'>{} m from west to east, {span:.1} m high</text></svg>\
         <figcaption><b class={kind}>{number}. {:+.2} m</b> at {x:.2}, {y:.2}, {z:.2}<br>{}\
         </figcaption></figure>\n",
        String::from_iter(dots),
        2.0 * PROFILE,
        peak.size,
        text(&entries[peak.file].name),
    )
}

fn table(
    found: &Inspection,
    entries: &[Entry<'_>],
    keys: &[Key],
    totals: &BTreeMap<u16, usize>,
) -> String {
    let row = |cell: &str, name: &str, counts: &BTreeMap<u16, usize>| {
        let own = keys.iter().map(|key| counts.get(&key.code).copied().unwrap_or(0));
        let numbers = [counts.values().sum()].into_iter().chain(own);
        let cells = String::from_iter(numbers.map(|number| format!("<{cell}>{}", grouped(number))));
        format!("<tr><{cell}>{}{cells}\n", text(name))
    };
    let names = String::from_iter(keys.iter().map(|key| format!("<th>{}", key.name)));
    let mut rows = format!("<tr><th>File<th>Points{names}\n{}", row("th", "All", totals));
    let mut order = Vec::from_iter(entries.iter().zip(&found.counts));
    order.sort_by_key(|(entry, _)| (entry.error.is_none(), entry.warnings.is_empty()));
    let mut left = order.len();
    for (entry, counts) in order {
        let mut own = row("td", &entry.name, counts);
        let errors = entry.error.map(|error| ("error", error));
        let warnings = entry.warnings.iter().map(|warning| ("warning", &warning[..]));
        for (kind, message) in errors.into_iter().chain(warnings) {
            let columns = keys.len() + 2;
            own += &format!("<tr><td class={kind} colspan={columns}>{kind}: {}\n", text(message));
        }
        if rows.len() + own.len() > TABLE_BYTES {
            break;
        }
        rows += &own;
        left -= 1;
    }
    let rest = if left > 0 {
        format!("<p>There is no room for {} more.</p>\n", files(left))
    } else {
        String::new()
    };
    format!("<h2 id=files>Files</h2>\n<div class=table><table>\n{rows}</table></div>\n{rest}")
}
