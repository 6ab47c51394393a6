//! Tests of certificates: their statuses, what invalidates them, and the escaping of markup.

use std::process::Command;

use serde_json::{Value, json};

use crate::{EACH, Project, Run, snapshot};

pub const LENIENT: &str = "soak = \"0s\"\nchecks = false\n";
const STORED: &str = "out/certificate.json";
const MARKUP: &str = "<img src=x onerror=alert(1)></table>|[a](b)]]>&";

impl Project {
    pub fn certify(&self, reports: &str, policy: &str) -> Run {
        self.write("policy.toml", policy);
        self.kernspec(&format!("certify {reports} --out out --policy policy.toml"))
    }

    pub fn verify(&self) -> Run {
        self.kernspec("verify out/certificate.json")
    }

    pub fn edit_json(&self, path: &str, edit: impl FnOnce(&mut Value)) {
        let mut value = serde_json::from_str(&self.read(path)).unwrap();
        edit(&mut value);
        self.write(path, value.to_string());
    }
}

/// A blessed project with a passing report in `run.json`. The kernel includes a header.
fn tested() -> Project {
    let project = Project::scale(&format!("\n#include \"factor.h\"\n{EACH} y[i] = FACTOR * x[i];"));
    project.write("specs/factor.h", "#define FACTOR 2.5f\n");
    project.write("Cargo.lock", "version = 4\n");
    project.kernspec("test --bless").exits(0);
    project.kernspec("test --report run.json").exits(0);
    project
}

#[test]
fn the_policy_decides_the_status() {
    let snapshot = snapshot!();
    let project = tested();
    let status = |policy: &str| {
        snapshot.label(policy);
        project.certify("run.json", policy).exits(0).record(&snapshot);
    };
    status(LENIENT);
    status("");
    status("depth = \"deep\"");
    status("operations = [\"op\", \"math.exp\"]\nbackends = [\"cuda\"]");
    project.certify("run.json", "sok = 1").exits(2).record(&snapshot);

    project.kernspec("test --checks --backend cpu --filter overflow --report checks.json").exits(0);
    project.certify("run.json checks.json", "soak = \"0s\"").record(&snapshot);
    project.edit("specs/factor.h", "2.5f", "2.6f");
    project.certify("run.json", LENIENT).exits(2).record(&snapshot);
    project.kernspec("test --report run.json").exits(1);
    project.certify("run.json", LENIENT).exits(1).record(&snapshot);
}

/// The files of the project that a report of it is bound to.
fn bound_files(project: &Project) -> Vec<String> {
    project.kernspec("test --backend cpu --depth quick --report run.json").exits(0);
    let report: Value = serde_json::from_str(&project.read("run.json")).unwrap();
    let sources = report["provenance"]["sources"].as_object().unwrap().iter();
    sources.filter(|(_, source)| !source["sha256"].is_null()).map(|(name, _)| name.clone()).collect()
}

#[test]
fn a_report_binds_the_headers_that_the_compiler_read() {
    let includes = "#define NAME \"my factor.h\"\n#include NAME\n#if 0\n#include \"unused.h\"\n#endif";
    let project = Project::scale(&format!("\n{includes}\n{EACH} y[i] = FACTOR * x[i];"));
    project.write("specs/my factor.h", "#include <float.h>\n#define FACTOR 2.5f\n");
    project.write("specs/unused.h", "");
    assert_eq!(bound_files(&project), ["specs/kernel.c", "specs/my factor.h", "specs/op.toml"]);
}

#[test]
#[ignore = "needs NumPy"]
fn a_report_binds_the_modules_that_python_imported() {
    let project = Project::right_scale();
    project.edit("specs/op.toml", "kernel.c\"\nargs = [\"x\", \"y\", \"i32(n)\"]", "kernel.py\"");
    let kernel =
        "import importlib, json\n# import unused\ndef scale(x): return importlib.import_module('late.factor').F * x\n";
    project.write("specs/kernel.py", kernel);
    project.write("specs/late/factor.py", "F = 2.5\n");
    project.write("specs/unused.py", "");
    assert_eq!(bound_files(&project), ["specs/kernel.py", "specs/late/factor.py", "specs/op.toml"]);
}

#[test]
fn a_minimum_speedup_must_be_measured_and_met() {
    let snapshot = snapshot!();
    let project = Project::right_scale();
    let kernel = "[[kernel]]\nname = \"twin\"\nsource = \"kernel.c\"\nargs = [\"x\", \"y\", \"i32(n)\"]\n";
    project.append(
        "specs/op.toml",
        &format!("{kernel}[bench]\ndims = {{ n = 300 }}\nbaseline = \"cpu::twin\"\nspeedup = 1000\n"),
    );
    project.kernspec("test --report run.json").exits(0);
    project.certify("run.json", LENIENT).record(&snapshot);
    project.kernspec("bench --report bench.json").exits(1);
    project.certify("run.json bench.json", LENIENT).exits(1).record(&snapshot);
}

#[test]
fn software_is_never_hardware_whatever_the_report_says() {
    let project = tested();
    let original = project.read("run.json");
    let disguises = [
        ("\"hardware\"", "\"diagnostic\""),
        ("\"cpu\"", "\"cuda-host\""),
        ("\"driver\": \"", "\"driver\": \"llvmpipe "),
    ];
    for (old, new) in disguises {
        project.write("run.json", original.replace(old, new));
        let run = project.certify("run.json", LENIENT);
        assert!(run.exits(0).text.contains(": diagnostic") && !run.text.contains(": certified"), "{}", run.text);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_short_soak_does_not_count_as_a_long_one_and_soaks_do_not_add_up() {
    let snapshot = snapshot!();
    let project = tested();
    project.kernspec("soak --depth quick --duration 6s --report soak.json").exits(0);
    project.edit_json("soak.json", |report| report["soaks"][0]["planned_seconds"] = json!(72 * 3600));
    project.certify("run.json soak.json", "checks = false").record(&snapshot);
    project.certify("run.json soak.json soak.json", "checks = false\nsoak = \"10s\"").record(&snapshot);
    project.certify("run.json soak.json", "checks = false\nsoak = \"6s\"").record(&snapshot);
    project.edit_json("soak.json", |report| report["soaks"][0]["trials"] = json!(["other::f32::cpu"]));
    project.certify("run.json soak.json", "checks = false\nsoak = \"6s\"").record(&snapshot);
}

#[test]
fn a_changed_source_invalidates_a_certificate_and_line_endings_do_not() {
    let snapshot = snapshot!();
    let project = tested();
    project.certify("run.json", LENIENT).exits(0);
    for path in ["specs/kernel.c", "specs/factor.h", "specs/op.toml", "golden/op.toml", "Cargo.lock"] {
        let text = project.read(path);
        project.append(path, " ");
        project.verify().exits(1).record(&snapshot);
        project.write(path, format!("\u{feff}{}", text.replace('\n', "\r\n")));
        project.verify().exits(0).record(&snapshot);
    }
    std::fs::remove_file(project.folder.join("specs/factor.h")).unwrap();
    project.verify().exits(1).record(&snapshot);
}

#[test]
fn an_edit_invalidates_a_certificate_and_a_sign_off_does_not() {
    let snapshot = snapshot!();
    let project = tested();
    project.certify("run.json", "").exits(0);
    let original = project.read(STORED);
    for (old, new) in [("\"passed\": 1", "\"passed\": 2"), ("feature-complete", "certified")] {
        project.edit(STORED, old, new);
        project.verify().exits(1).record(&snapshot);
        project.write(STORED, &original);
    }
    project.edit("out/certificate.md", "1 passed", "2 passed");
    project.verify().exits(1).record(&snapshot);

    project.kernspec("certify run.json --out out --sign 'the reviewer'").exits(0);
    project.edit_json(STORED, |stored| stored["sign_offs"].as_array_mut().unwrap().push(json!({"by": "the owner"})));
    project.edit(STORED, "259200.0", "259200");
    project.verify().exits(0);
    project.certify("run.json", LENIENT).exits(0);
    let signed = project.read("out/certificate.md");
    assert_eq!((signed.contains("the owner"), signed.matches("an earlier certificate").count()), (true, 2));
    project.write(STORED, &original[..original.len() / 2]);
    project.verify().exits(2).record(&snapshot);
}

/// Certifies a passing spec, and a spec whose kernel prints markup and aborts.
/// Each spec's `about` and the device's name contain markup too.
fn marked_up() -> Project {
    let project = Project::right_scale();
    let spec = format!("about = {MARKUP:?}\n{}", project.read("specs/op.toml"));
    project.write("specs/op.toml", &spec);
    project.write("specs/loud.toml", spec.replace("kernel.c", "loud.c"));
    let body = format!("fputs({MARKUP:?}, stderr); abort();");
    project.write(
        "specs/loud.c",
        format!("#include <stdio.h>\n#include <stdlib.h>\nvoid f(float *x, float *y, int n) {{ {body} }}"),
    );
    project.kernspec("test --report run.json").exits(1).says(&[MARKUP]);
    project.edit_json("run.json", |report| report["devices"]["cpu"]["name"] = json!(MARKUP));
    project.kernspec("merge run.json --out run.json --junit run.xml").exits(1);
    project.certify("run.json", LENIENT).exits(1);
    project
}

#[test]
fn markup_stays_text() {
    let project = marked_up();
    for (path, escaped, times) in
        [("out/certificate.html", "&lt;img", 4), ("out/certificate.md", "\\<img", 4), ("run.xml", "&lt;img", 1)]
    {
        let text = project.read(path);
        assert_eq!((text.matches(escaped).count(), text.matches("img src").count()), (times, times), "{text}");
    }
    assert!(project.read("out/certificate.md").contains(r"\|\[a\](b)"));
}

#[test]
#[ignore = "needs Chromium"]
fn in_a_browser_the_map_filters_and_markup_creates_no_element() {
    let project = marked_up();
    let script = r##"<script>
        const pick = (id, value) => {
            const field = document.getElementById(id);
            field.value = value;
            field.dispatchEvent(new Event("input"));
            return [...document.querySelectorAll("#map tbody tr")].filter(row => row.offsetHeight).map(row => row.cells[0].textContent);
        };
        const seen = [pick("text", "OP"), pick("text", ""), pick("status", "failed"), pick("status", "known")];
        document.title = [...seen, document.images.length, document.querySelectorAll("details pre").length].join(";");
    </script>"##;
    project.append("out/certificate.html", script);
    let mut chromium = Command::new("chromium");
    chromium.args(["--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking", "--dump-dom"]);
    let output = chromium.arg(project.folder.join("out/certificate.html")).output().unwrap();
    let page = String::from_utf8(output.stdout).unwrap();
    assert!(page.contains("<title>op;loud,op;loud;;0;1</title>"), "{page}{}", String::from_utf8_lossy(&output.stderr));
}

#[test]
fn a_header_found_through_an_include_option_is_certified_too() {
    let project = Project::scale(&format!("\n#include \"factor.h\"\n{EACH} y[i] = FACTOR * x[i];"));
    project.write("headers/factor.h", "#define FACTOR 2.5f\n");
    project.append("specs/op.toml", "options = [\"-Iheaders\"]\n");
    project.kernspec("test --report run.json").exits(0);
    project.certify("run.json", LENIENT).exits(0);
    project.verify().exits(0);
    project.edit("headers/factor.h", "2.5f", "2.6f");
    project.verify().exits(1).record(&snapshot!());
}

#[test]
fn the_plot_shows_the_error_in_f32_which_no_narrow_store_hides() {
    let project = tested();
    project.edit_json("run.json", |report| {
        let trial = |spec: &str, dtype: &str, backend: &str, rms: f64| {
            let mut trial = report["trials"][0].clone();
            trial["name"] = json!(format!("{spec}::{dtype}::{backend}"));
            (trial["spec"], trial["dtype"], trial["backend"]) = (json!(spec), json!(dtype), json!(backend));
            trial["accuracy"] = json!({ "worst_ulp": 1.0, "rms": rms, "bound_used": 1.0 });
            trial
        };
        let in_f32 = [("a", "cpu", 0.1), ("b", "cpu", 0.2), ("a", "wgpu", 0.1), ("b", "wgpu", 0.4)];
        let both = |(spec, backend, rms)| [trial(spec, "f32", backend, rms), trial(spec, "f16", backend, 0.9)];
        report["trials"] = json!(in_f32.map(both).concat());
    });
    project.certify("run.json", LENIENT).exits(0);
    let page = project.read("out/certificate.html");
    let lines = Vec::from_iter(page.split("<polyline points=\"").skip(1).filter_map(|rest| rest.split('"').next()));
    assert_eq!(lines, ["0,45.0 100,45.0 100,30.0 200,30.0", "0,45.0 100,45.0 100,0.0 200,0.0"]);
}

#[test]
fn a_source_that_is_not_utf_8_runs_and_is_bound_byte_for_byte() {
    let project = Project::right_scale();
    let source = project.read("specs/kernel.c");
    project.write("specs/kernel.c", [source.as_bytes(), b"// 5 \xb5s\n"].concat());
    project.kernspec("new specs/kernel.c --output drafts/kernel.toml").exits(0);
    project.test().exits(0);
    project.certify("report.json", LENIENT).exits(0);
    project.verify().exits(0);
    project.write("specs/kernel.c", [source.as_bytes(), b"// 5 \xb6s\n"].concat());
    project.verify().exits(1);
}
