//! No formula panics, hangs or overflows the stack of a thread.

use std::panic::{AssertUnwindSafe, catch_unwind};

use kernspec_oracles::eval::{Elements, MathLibrary};
use kernspec_oracles::format::Format;
use kernspec_oracles::random::Key;

use crate::reference::{cases, reference_case};
use crate::support::{Case, read};

fn on_a_small_stack(work: impl FnOnce() + Send + 'static) {
    std::thread::Builder::new().stack_size(2 << 20).spawn(work).unwrap().join().unwrap();
}

/// Splits a formula into words and single other characters.
fn tokens(formula: &str) -> Vec<&str> {
    let is_word = |byte: &u8| byte.is_ascii_alphanumeric() || b"_.".contains(byte);
    formula.as_bytes().chunk_by(|a, b| is_word(a) && is_word(b)).map(|piece| str::from_utf8(piece).unwrap()).collect()
}

/// Evaluates a formula and checks that its errors are valid. Returns false if it is refused or too costly.
fn attempt(case: &Case, formula: &str) -> bool {
    let Ok((graph, root)) = case.lower(formula) else { return false };
    if graph.largest(&[root]).max(graph.cost(&[root])) > 20_000 {
        return false;
    }
    let Ok(plain) = case.ask(&graph, |oracle| oracle.evaluate(&[root])) else { return false };
    for elements in [&plain[0], &case.ask(&graph, |oracle| oracle.evaluate_carefully(root)).unwrap()] {
        assert_eq!(elements.len(), graph[root].shape.iter().product());
        if let Elements::Real(reals) = elements {
            let mut checked = reals.iter().filter(|x| !x.is_unchecked());
            assert_eq!(checked.find(|x| !(x.hard >= 0.0 && x.typical >= 0.0)), None);
        }
    }
    true
}

#[test]
fn mutated_formulas_are_evaluated_or_refused() {
    const VALUES: [&str; 28] = [
        "0",
        "1",
        "-1",
        "2",
        "7",
        "0.5",
        "1e300",
        "1e-300",
        "inf",
        "nan",
        "2**31",
        "2**39",
        "2**40",
        "2**63",
        "(2**63-1)",
        "0xffffffffffffffff",
        "None",
        "True",
        "[]",
        "[0, 0]",
        "[2**40, 0]",
        "'é'",
        "...",
        "none",
        "odd",
        "big",
        "ends",
        "exp(masked)",
    ];
    on_a_small_stack(|| {
        let (mut case, formulas): (Case, Vec<&str>) =
            (reference_case(), cases().map(|[formula, ..]| formula).collect());
        let (mut evaluated, mut crashes) = (0, Vec::new());
        for key in (0..20_000).map(|round| Key(0).with(round)) {
            let mut parts = tokens(key.pick(0, &formulas));
            for key in (0..=key.below(1, 3) as u64).map(|edit| key.with(edit + 10)) {
                let (other, at) = (tokens(key.pick(0, &formulas)), key.below(1, parts.len()));
                let word = (at..parts.len()).find(|&at| parts[at].starts_with(char::is_alphanumeric)).unwrap_or(at);
                match key.below(2, 8) {
                    0 => parts[at] = key.pick(3, &other),
                    1 => parts[at] = "",
                    2 => parts[word] = key.pick(3, &formulas),
                    3 | 4 => parts[word] = key.pick(3, &other),
                    _ => parts[word] = key.pick(3, &VALUES),
                }
            }
            case.model.compute = key.pick(2, &[Format::F32, Format::F64, Format::F16]);
            case.model.matmul = key.pick(3, &[None, Some(Format::TF32), Some(Format::F16)]);
            case.model.library = key.pick(4, &[MathLibrary::Cpu, MathLibrary::Wgsl]);
            let formula = parts.concat();
            match catch_unwind(AssertUnwindSafe(|| attempt(&case, &formula))) {
                Ok(was_evaluated) => evaluated += usize::from(was_evaluated),
                Err(_) => crashes.push(formula),
            }
        }
        assert_eq!(crashes, [""; 0]);
        assert!(evaluated > 1000, "{evaluated}");
    });
}

/// Templates that nest a formula, which replaces the `#`.
const WRAPPERS: [&str; 12] = [
    "(#)",
    "-#",
    "not #",
    "[#]",
    "# + 1",
    "2 ** #",
    "#[...]",
    "relu(#)",
    "layer_norm(#)",
    "[0][#]",
    "i[numel(i[#:]) - 1]",
    "0 < (#) < 1",
];

#[test]
fn deep_nesting_is_refused_at_once() {
    on_a_small_stack(|| {
        let case = reference_case();
        for wrapper in WRAPPERS {
            let mut formula = String::from("i");
            for depth in 1..=2000 {
                formula = wrapper.replace('#', &formula);
                if [5, 15, 30, 48, 98, 200, 2000].contains(&depth) {
                    assert!(!attempt(&case, &formula) || depth < 200, "{wrapper}");
                }
            }
            let help = case.lower(&formula).unwrap_err().help;
            assert_eq!(help.as_deref(), Some("name its parts under [let]"), "{wrapper}");
        }
    });
}

#[test]
fn long_chains_of_names_take_no_stack() {
    on_a_small_stack(|| {
        for wrapper in WRAPPERS.into_iter().chain(["[#, #]"]) {
            let mut case = reference_case();
            case.lets.push(("step0".into(), read("i").unwrap()));
            for step in 1..=1000 {
                let formula = wrapper.replace('#', &format!("step{}", step - 1));
                case.lets.push((format!("step{step}"), read(&formula).unwrap()));
            }
            for step in [10, 60, 130, 190] {
                attempt(&case, &format!("step{step}"));
            }
            let outcome = case.lower("step1000 * 0.5").map(drop).map_err(|error| error.message);
            assert!(outcome.is_ok() || !wrapper.contains('+'), "{wrapper}: {outcome:?}");
        }
    });
}
