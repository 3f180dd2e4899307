//! Expands `*` and `?`, which the shells of Windows leave to the program.

use std::ffi::OsString;

use glob::{MatchOptions, Pattern, glob_with};

/// The paths that `argument` matches in any letter case, in order, or else itself.
pub(crate) fn expand(argument: OsString) -> Vec<OsString> {
    let Some(text) = argument.to_str().filter(|text| text.contains(['*', '?'])) else {
        return vec![argument];
    };
    // Brackets are ordinary characters of a name on Windows.
    let pattern = Pattern::escape(text).replace("[*]", "*").replace("[?]", "?");
    let options = MatchOptions { case_sensitive: false, ..MatchOptions::new() };
    // A folder that cannot be listed stays among the paths, so that reading it reports the cause.
    let paths: Vec<OsString> = (glob_with(&pattern, options).into_iter().flatten())
        .map(|found| found.unwrap_or_else(|error| error.path().to_owned()).into())
        .collect();
    if paths.is_empty() { vec![argument] } else { paths }
}

#[cfg(test)]
mod tests {
    use super::expand;

    #[test]
    fn patterns_give_their_files_in_order_and_other_words_stay() {
        let folder = std::env::temp_dir().join(format!("strewn [{}] survey", std::process::id()));
        std::fs::create_dir_all(&folder).unwrap();
        for name in ["b.LAZ", "a.laz", "ab.laz", "a.txt"] {
            std::fs::write(folder.join(name), "").unwrap();
        }
        let paths = |names: &[&str]| names.iter().map(|name| folder.join(name)).collect::<Vec<_>>();
        let expanded = |pattern| expand(folder.join(pattern).into());
        assert_eq!(expanded("*.laz"), paths(&["a.laz", "ab.laz", "b.LAZ"]));
        assert_eq!(expanded("?.laz"), paths(&["a.laz", "b.LAZ"]));
        assert_eq!(expanded("*.ply"), paths(&["*.ply"]));
        assert_eq!(expanded("[ab].laz"), paths(&["[ab].laz"]));
        std::fs::remove_dir_all(&folder).unwrap();
    }
}
