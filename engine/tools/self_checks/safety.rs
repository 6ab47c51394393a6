//! The engine's guards, each shown by a fault that it must catch.

use super::hardware::WRONG;
use super::site::{Site, failed};
use super::{Check, Finding};
use crate::report::Category;
use crate::spec::FailureKind::{Build, Crash, InputModified, Oracle, Overrun, Unwritten, Vacuous};

pub const CHECKS: &[Check] = &[
    check("overflow", "A write past a buffer is caught", overflow),
    check("input-validation", "Bad inputs are refused, and a kernel may not change good ones", input_validation),
    check("isolation", "No trial gains or suffers from the one before", isolation),
    check("injection", "A spec's text never becomes source, a flag or a command", injection),
];

const fn check(name: &'static str, about: &'static str, run: fn(&mut Site) -> Finding) -> Check {
    Check { category: Category::Safety, name, about, run }
}

fn overflow(site: &mut Site) -> Finding {
    site.must_pass("copy", &[])?;
    site.must_catch("a write past the end", "copy", 2, &[Overrun])
}

fn input_validation(site: &mut Site) -> Finding {
    site.must_pass("copy", &[])?;
    site.write("cut.npy", "\u{93}NUMPY")?;
    let examples = [
        ("a truncated file", r#"inputs.x = "cut.npy""#),
        ("an input of the wrong shape", "inputs.x = [[1, 2], [3, 4]]"),
        ("a negative size", "dims = { n = -1 }"),
    ];
    for (what, example) in examples {
        site.must_fail(what, "copy", &[("[dims]", &format!("[[example]]\n{example}\n\n[dims]"))], &[Oracle])?;
    }
    site.must_fail("a tensor past the limit", "copy", &[("max = 1000", "max = 1000000000000")], &[Oracle])?;
    site.must_catch("a kernel that changes its input", "copy", 3, &[InputModified])
}

fn isolation(site: &mut Site) -> Finding {
    site.must_pass("copy", &[])?;
    site.must_catch("a kernel that counts on the last trial's results", "copy", 4, &[Unwritten])?;
    // On a GPU this can cost the machine its display.
    if site.shows_races() || site.target.wanted.registered.shares_memory {
        site.must_catch("a wild write", "copy", 5, &[Crash, Overrun])?;
    }
    site.must_pass("copy", &[]).map(drop)
}

fn injection(site: &mut Site) -> Finding {
    site.must_pass("copy", &[("Copies a vector", r"*/\n#error obeyed\n@obeyed")])?;
    // Were any of these obeyed, the kernel would build.
    let attempts = [
        ("source in a define", "FAULT = 0", r#"FAULT = "1\n#define UNUSED""#),
        ("source in a define's name", "FAULT = 0", r#""FAULT 1 //" = 0"#),
        ("a flag in a define", "FAULT = 0", r#"UNUSED = "0 -DFAULT=1""#),
        ("source in an entry's name", r#"entry = "copy""#, r#"entry = "copy/**/""#),
    ];
    for (what, old, new) in attempts {
        site.must_fail(what, "copy", &[(old, new)], &[Oracle, Build])?;
    }

    let marker = std::path::absolute(site.folder.join("obeyed")).unwrap_or_default();
    std::fs::remove_file(&marker).ok();
    let command = format!("touch {}", shlex::try_quote(&marker.to_string_lossy()).unwrap_or_default());
    let options = toml::Value::from(vec![format!("-DA=$({command})"), format!("-DB=1;{command}")]);
    let kind = site.failure_of("copy", &[("defines =", &format!("options = {options}\ndefines ="))])?;
    if marker.exists() || kind.is_some_and(|kind| WRONG.contains(&kind)) {
        return Err(failed(Vacuous, "a shell ran the text of `options`"));
    }
    site.report.caught.push("a command in a flag".into());
    Ok(())
}
