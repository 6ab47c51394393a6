//! Tests of the build cache: a kernel that has changed is always compiled again.

use std::fs;

use crate::{EACH, Project, Run};

fn project() -> Project {
    let project = Project::scale(&format!("\n#include \"factor.h\"\n{EACH} y[i] = FACTOR * x[i];"));
    project.write("specs/factor.h", "#ifndef FACTOR\n#define FACTOR 2.5f\n#endif\n");
    project.write("cc.sh", "case \"$*\" in *=zero*|*-fsanitize*) ;; *-shared*) echo >>builds;; esac\nexec cc \"$@\"\n");
    project
}

/// Runs `kernspec test`, and also returns the number of builds so far, without the zeroed and sanitized ones.
fn test(project: &Project) -> (Run, usize) {
    let run = project.kernspec("KERNSPEC_CACHE=cache 'CC=sh cc.sh' test --depth quick");
    (run, project.read("builds").len())
}

#[test]
fn a_kernel_is_built_again_only_when_a_header_or_a_flag_has_changed() {
    let project = project();
    assert_eq!([test(&project), test(&project)].map(|(run, builds)| (run.code, builds)), [(Some(0), 1); 2]);
    project.edit("specs/factor.h", "2.5f", "2.6f");
    test(&project).0.exits(1);
    project.append("specs/op.toml", "options = [\"-DFACTOR=2.5f\"]\n");
    let (run, builds) = test(&project);
    assert_eq!((run.code, builds), (Some(0), 3));
}

#[test]
fn a_damaged_entry_and_a_kernel_that_links_a_library_are_rebuilt() {
    let project = project();
    test(&project).0.exits(0);
    for entry in fs::read_dir(project.folder.join("cache")).unwrap().map(|entry| entry.unwrap().path()) {
        let bytes = fs::read(&entry).unwrap();
        fs::write(entry, &bytes[..bytes.len() / 2]).unwrap();
    }
    let (run, builds) = test(&project);
    assert_eq!((run.code, builds), (Some(0), 2));
    project.append("specs/op.toml", "options = [\"-lm\"]\n");
    assert_eq!([test(&project).1, test(&project).1], [3, 4]);
}

#[test]
#[cfg(target_os = "linux")]
fn a_cached_build_is_dropped_when_a_file_that_only_the_compiler_s_command_names_changes() {
    let project = Project::scale(&format!("float factor(void); {EACH} y[i] = factor() * x[i];"));
    for (compiler, linked) in [("cc factor.o", "factor.o"), ("cc @flags", "libfactor.a")] {
        project.write("flags", "-Wl,--whole-archive -L. -lfactor -Wl,--no-whole-archive");
        for (factor, code) in [("2.5f", 0), ("2.5f", 0), ("2.6f", 1)] {
            project.write("factor.c", format!("float factor(void) {{ return {factor}; }}"));
            project.shell("cc -fPIC -c factor.c && ar rcs libfactor.a factor.o").exits(0);
            project.kernspec(&format!("KERNSPEC_CACHE=cache 'CC={compiler}' test --depth quick")).exits(code);
            assert!(project.read("report.json").contains(linked), "{compiler}");
        }
    }
}

/// Each change is one that the kernel's source, its headers and its options do not show.
#[test]
#[cfg(target_os = "linux")]
fn a_later_run_skips_the_preprocessor_until_anything_that_it_used_has_changed() {
    if !crate::support::can_observe_opens() {
        return eprintln!("this system cannot tell which files a compiler opens");
    }
    let source = format!(
        "\n#define QUOTED(name) #name\n#if __has_include(QUOTED(more/wrong.h))\n#define FACTOR 2.6f\n#endif\n\
         #include \"factor.h\"\n{EACH} y[i] = FACTOR * x[i];"
    );
    let changes = [
        ("cp -p flags before; echo -DFACTOR=2.6f >flags; touch -r before flags", ""),
        ("touch specs/more/wrong.h", ""),
        ("printf '#!/bin/sh\\necho -DFACTOR=2.6f' >first/cat; chmod +x first/cat", ""),
        ("true", "MORE=-DFACTOR=2.6f"),
    ];
    let projects = changes.map(|_| {
        let project = Project::scale(&source);
        project.write("specs/factor.h", "#ifndef FACTOR\n#define FACTOR 2.5f\n#endif\n");
        project.write("flags", "-DUNUSED=2.6f\n");
        let count = "case \"$*\" in *-dD*-E*) mkdir calls/$$;; esac";
        project.write("cc.sh", format!("{count}\nPATH=first:$PATH\nexec cc $(cat flags) $MORE \"$@\"\n"));
        project.shell("mkdir calls first specs/more").exits(0);
        project
    });
    // A younger file is not trusted to stay as it is.
    std::thread::sleep(std::time::Duration::from_secs(3));
    for (project, (change, variable)) in projects.iter().zip(changes) {
        let test =
            |variable| project.kernspec(&format!("{variable} KERNSPEC_CACHE=cache 'CC=sh cc.sh' test --depth quick"));
        for _ in 0..2 {
            test("").exits(0);
            assert_eq!(fs::read_dir(project.folder.join("calls")).unwrap().count(), 1, "{change}");
        }
        assert!(project.read("report.json").contains("\"flags\""));
        project.shell(change).exits(0);
        test(variable).gives(&["accuracy"]);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn the_preprocessor_runs_again_if_what_it_used_is_not_sure() {
    let control = ("true", if crate::support::can_observe_opens() { 1 } else { 2 });
    let afterwards = [control, ("rm -f specs/more/gone.h", 2), ("mkdir -p absent", 2), ("./ask", 2), ("echo >>log", 2)];
    let projects = afterwards.map(|(command, _)| {
        let project =
            Project::scale(&format!("\n#if __has_include(\"more/gone.h\")\n#endif\n{EACH} y[i] = 2.5f * x[i];"));
        project.write("specs/more/gone.h", "");
        project.write("ask.c", "int connect(int, void *, int); int main(void) { return !connect(-1, 0, 0); }");
        let script = format!("cc -Iabsent \"$@\" || exit\ncase \"$*\" in *-dD*-E*) mkdir calls/$$; {command};; esac\n");
        project.write("cc.sh", script);
        project.shell("mkdir calls && cc ask.c -o ask").exits(0);
        project
    });
    std::thread::sleep(std::time::Duration::from_secs(3));
    for (project, (command, calls)) in projects.iter().zip(afterwards) {
        (0..2).for_each(|_| _ = project.kernspec("KERNSPEC_CACHE=cache 'CC=sh cc.sh' test --depth quick").exits(0));
        assert_eq!(fs::read_dir(project.folder.join("calls")).unwrap().count(), calls, "{command}");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_wrapper_s_own_file_counts_though_it_lies_in_the_cache_folder() {
    let project = project();
    project.write("flags", "-DFACTOR=2.5f\n");
    project.write("cc.sh", "exec cc $(cat flags) \"$@\"\n");
    std::thread::sleep(std::time::Duration::from_secs(3));
    for (factor, code) in [("2.6f", 0), ("2.5f", 1)] {
        project.kernspec("KERNSPEC_CACHE=. 'CC=sh cc.sh' test --depth quick").exits(code);
        project.write("flags", format!("-DFACTOR={factor}\n"));
    }
}
