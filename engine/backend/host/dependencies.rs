//! Reads what GCC, Clang and their linkers say of the files that a build reads.

use std::collections::BTreeSet;
use std::env;
use std::path::PathBuf;

/// The prerequisites in the Makefile rules that `-M` and `-MD` write.
pub fn prerequisites(rules: &str) -> Vec<PathBuf> {
    // Make's escapes are a shell's, except that quotes and other backslashes are plain text.
    const SPACE: &str = "\0";
    let rules = rules.replace("\\\r\n", " ").replace("\\\n", " ").replace("\\ ", SPACE);
    let words =
        rules.lines().flat_map(|rule| rule.split_ascii_whitespace().skip_while(|word| !word.ends_with(':')).skip(1));
    words.map(|word| word.replace(SPACE, " ").replace("\\#", "#").replace("$$", "$").into()).collect()
}

/// The compiler's include folders, from what `-v` prints, with those that it left out since they do not exist.
pub fn include_folders(log: &str) -> Vec<PathBuf> {
    let lines = log.lines().skip_while(|line| !line.starts_with("#include \"...\""));
    let folders = lines.take_while(|line| !line.starts_with("End of")).filter_map(|line| line.strip_prefix(' '));
    let absent =
        log.lines().filter_map(|line| line.strip_prefix("ignoring nonexistent directory \"")?.strip_suffix('"'));
    folders.map(|folder| folder.trim_end_matches(" (framework directory)")).chain(absent).map(PathBuf::from).collect()
}

/// The compiler's library folders, from what `-print-search-dirs` prints.
pub fn library_folders(listing: &str) -> Vec<PathBuf> {
    listing.lines().filter_map(|line| line.strip_prefix("libraries: =")).flat_map(env::split_paths).collect()
}

/// The files that a linker's `-t` lists. Some linkers write `lib.a(member.o)` or `-lname (lib.a)`.
pub fn linked_files(trace: &str) -> Vec<PathBuf> {
    let pieces = trace.lines().flat_map(|line| {
        line.rsplit_once('(')
            .into_iter()
            .flat_map(|(before, after)| [before, after.trim_end_matches(')')])
            .chain([line])
    });
    let files = BTreeSet::from_iter(pieces.map(PathBuf::from));
    files.into_iter().filter(|path| path.is_file()).collect()
}

/// Whether preprocessed text has a directive that reads a file, which only GNU's assembler can list.
pub fn assembles_other_files(text: &str) -> bool {
    text.contains(".incbin") || text.contains(".include ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rule_may_span_lines_and_escape_names() {
        let rule = "k.o: k.c my\\ headers/it's.h \\\n C:\\lib\\a\\#$$.h\n\nk.c:\nb.o: b.c\n";
        assert_eq!(prerequisites(rule), ["k.c", "my headers/it's.h", "C:\\lib\\a#$.h", "b.c"].map(PathBuf::from));
    }

    #[test]
    fn include_folders_are_both_search_lists() {
        let log = "#include \"...\" search starts here:\n mine\n#include <...> search starts here:\n /usr/include\n \
                   /Frameworks (framework directory)\nEnd of search list.\n other";
        assert_eq!(include_folders(log), ["mine", "/usr/include", "/Frameworks"].map(PathBuf::from));
    }
}
