//! Tests the README and docs/: links resolve, specs are valid, and console examples match real output.

use std::path::Path;

use serde_json::Value;

use crate::{Project, files, read};

fn pages() -> Vec<String> {
    let manual = files("docs").into_iter().filter(|name| name.ends_with(".md")).map(|name| format!("docs/{name}"));
    manual.chain(["README.md".into()]).collect()
}

/// The language and the text of each fenced block.
fn blocks(page: &str) -> Vec<(String, String)> {
    let text = read(page);
    let inside = text.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap());
    inside.map(|(language, text)| (language.into(), text.into())).collect()
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let anchor = |heading: &str| {
        let kept = heading.trim().chars().filter(|letter| letter.is_alphanumeric() || " -_".contains(*letter));
        String::from_iter(kept).to_lowercase().replace(' ', "-")
    };
    for page in pages() {
        let prose: String = read(&page).split('`').step_by(2).collect();
        for link in prose.split("](").skip(1).map(|rest| rest.split(')').next().unwrap()) {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone().into() } else { Path::new(&page).with_file_name(file) };
            assert!(
                link.starts_with("https:") || Path::new(env!("CARGO_MANIFEST_DIR")).join(&target).exists(),
                "{page}: {link}"
            );
            if !heading.is_empty() {
                let text = read(target.to_str().unwrap());
                let mut headings = text.lines().filter(|line| line.starts_with('#'));
                assert!(headings.any(|line| anchor(line.trim_start_matches('#')) == heading), "{page}: {link}");
            }
        }
    }
}

const VECTOR: &str = "dims.n = 5\nparams.alpha = 2.0\ninputs.x.shape = 'n'\n";
const ROWS: &str =
    "dims.cols = 5\nparams.eps = 1e-5\ninputs = { x.shape = 'cols', r.shape = 'cols', w.shape = 'cols' }\n";
const KERNEL: &str = "kernel = [{ source = 'any.py' }]\n";
const CHECKED: &str = "outputs.y = 'x'\n";

/// Some TOML blocks are only part of a spec. Each entry is how such a block starts, and the text that completes it.
const EXCERPTS: &[(&str, &[&str])] = &[
    ("[[kernel]]\nsource = \"axpy.c\"", &[VECTOR, "inputs.y.shape = 'n'\noutputs.result = 'alpha * x + y'\n"]),
    ("[[kernel]]\nsource = \"softmax.cu\"", &["op = 'math.softmax'\n"]),
    ("[[kernel]]\nsource = \"scale.", &[VECTOR, CHECKED]),
    ("[let]", &[ROWS, KERNEL]),
    ("[bench]", &["op = 'math.add'\nkernel = [{ source = 'any.py' }, { rust = 'builtin::add', name = 'direct' }]\n"]),
    ("order = ", &[VECTOR, KERNEL, "[outputs]\n"]),
    ("[[known]]", &[VECTOR, KERNEL, CHECKED]),
    (
        "[metrics]",
        &[
            KERNEL,
            "inputs = { x.shape = [4, 3], w.shape = [3], target.shape = [4], label.shape = [4] }\noutputs.w_next = 'w'\n",
        ],
    ),
];

/// Loads `specs/op.toml` through `coverage`, which opens no backend. `list` would need NumPy for a Python kernel.
fn has_an_f32_trial(project: &Project) -> bool {
    project.write("ids.txt", "op");
    let run = project.kernspec("coverage --specs specs --ids ids.txt --format json");
    let matrix: Value = serde_json::from_str(&run.exits(0).text).unwrap();
    let mut cells = matrix["operations"][0]["cells"].as_object().unwrap().values();
    cells.any(|cell| cell["dtypes"]["f32"]["status"] == "never-ran")
}

#[test]
fn every_spec_in_the_manual_is_valid() {
    let mut count = 0;
    for (_, text) in pages().iter().flat_map(|page| blocks(page)).filter(|(language, _)| language == "toml") {
        let project = Project::right_scale();
        if text.starts_with("format = ") {
            project.write("golden/op.toml", &text);
            project.test().gives(&["golden"]).says(&["721ee41c"]);
        } else if text.starts_with("backends = []") {
            project.write("policy.toml", &text);
            project.kernspec("test --report run.json").exits(0);
            project.kernspec("certify run.json --out out --policy policy.toml").exits(0);
        } else if text.starts_with("[dev-dependencies]") {
            assert!(read("examples/quickstart/Cargo.toml").contains(&text), "{text}");
        } else {
            let rest = EXCERPTS.iter().find(|(start, _)| text.starts_with(start));
            let spec = rest.map_or(String::new(), |(_, parts)| parts.concat()) + &text;
            for source in spec.split("source = ").skip(1).filter_map(|rest| rest.split(['"', '\'']).nth(1)) {
                project.write(&format!("specs/{source}"), "");
            }
            project.write("specs/op.toml", &spec);
            assert!(has_an_f32_trial(&project), "{spec}");
            count += 1;
        }
    }
    assert!(count > 15, "{count}");
}

/// Replays a page. A code block whose first line is a comment with a file name writes that file, a `diff` block edits a
/// file, and a `console` block is run. In console output, `…` matches any text and lines may be left out.
fn follow(page: &str, project: &Project) {
    let mut commands = 0;
    for (language, text) in blocks(page) {
        let (first, rest) = text.split_once('\n').unwrap();
        let file = first.trim_start_matches(['/', '#', '-', ' ']);
        match language.as_str() {
            "cuda" | "hlsl" | "toml" | "wgsl" if !file.contains([' ', '[']) => project.write(file, &text),
            #[cfg(unix)]
            "sh" if text.starts_with("glslc ") => _ = project.shell(&text).exits(0),
            "diff" => {
                let side = |sign| Vec::from_iter(rest.lines().filter_map(|line| line.strip_prefix(sign))).join("\n");
                project.edit(file, &side('-'), &side('+'));
            }
            "console" => {
                for exchange in text.split("$ kernspec ").skip(1) {
                    let (line, expected) = exchange.split_once('\n').unwrap();
                    let run = project.kernspec(line);
                    let mut unread = run.text.as_str();
                    for piece in expected.split(['\n', '…']) {
                        unread = unread.split_once(piece).unwrap_or_else(|| panic!("no {piece:?} in:\n{}", run.text)).1;
                    }
                    commands += 1;
                }
            }
            _ => {}
        }
    }
    assert!(commands > 0);
}

#[test]
#[ignore = "needs nvcc"]
fn the_tutorial_happens_as_written() {
    follow("docs/tutorial.md", &Project::new(&[]));
}

#[test]
#[cfg(unix)]
#[ignore = "needs glslc"]
fn the_hlsl_example_passes_as_written() {
    follow("docs/glsl.md", &Project::new(&[]));
}

#[test]
#[ignore = "needs nvcc"]
fn the_readme_s_failure_is_real() {
    follow("README.md", &Project::new(&[]));
}
