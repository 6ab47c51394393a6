//! Reads what GCC and Clang say of the files that a source includes.

use std::path::PathBuf;

/// The prerequisites in the Makefile rule that `-MD` writes.
pub fn prerequisites(rule: &str) -> Vec<String> {
    // Make's escapes are a shell's, except that quotes and other backslashes are plain text.
    const SPACE: &str = "\0";
    let rule = rule.replace("\\\r\n", " ").replace("\\\n", " ").replace("\\ ", SPACE);
    let words =
        rule.lines().next().unwrap_or_default().split_ascii_whitespace().skip_while(|word| !word.ends_with(':'));
    words.skip(1).map(|word| word.replace(SPACE, " ").replace("\\#", "#").replace("$$", "$")).collect()
}

/// The compiler's own include folders, from what `-v` prints.
pub fn system_folders(log: &str) -> Vec<PathBuf> {
    let lines = log.lines().skip_while(|line| !line.starts_with("#include <...>")).skip(1);
    let folders = lines.map_while(|line| line.strip_prefix(' '));
    folders.map(|folder| folder.trim_end_matches(" (framework directory)").into()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rule_may_span_lines_and_escape_names() {
        let rule = "k.o: k.c my\\ headers/it's.h \\\n C:\\lib\\a\\#$$.h\n\nk.c:\n";
        assert_eq!(prerequisites(rule), ["k.c", "my headers/it's.h", "C:\\lib\\a#$.h"]);
    }

    #[test]
    fn system_folders_are_the_search_list_for_angle_brackets() {
        let log = "#include \"...\" search starts here:\n mine\n#include <...> search starts here:\n /usr/include\n \
                   /Frameworks (framework directory)\nEnd of search list.\n other";
        assert_eq!(system_folders(log), ["/usr/include", "/Frameworks"].map(PathBuf::from));
    }
}
