//! Slices of every recorded formula have the values and the bounds that its whole has there.

use kernspec_oracles::eval::{Elements, NoSlices, SlicedOracle};
use kernspec_oracles::format::Format;
use kernspec_oracles::random::Key;

use crate::reference::{cases, reference_case};
use crate::support::{Case, normal};

#[test]
fn a_slice_is_that_part_of_the_whole() {
    let (case, mut compared, mut tighter) = (reference_case().with(|model| model.compute = Format::F32), 0, 0);
    let inputs = |number: usize, indices: &[usize]| case.inputs[number].3.at(indices);
    for [formula, ..] in cases() {
        let ((graph, root), whole) = (case.lower(formula).unwrap(), case.evaluate(formula).unwrap());
        let oracle = SlicedOracle { graph: &graph, inputs: &inputs, model: case.model };
        for one_in in [1, 3, 20] {
            let asked = Vec::from_iter((0..whole.len()).filter(|&index| Key(7).below(index as u64, one_in) == 0));
            let part = oracle.slices(root, &asked, usize::MAX).unwrap().evaluate().unwrap();
            assert_eq!(part.len(), asked.len(), "{formula}");
            for (at, &index) in asked.iter().enumerate() {
                let agree = match (&part, &whole) {
                    (Elements::Real(part), Elements::Real(whole)) => {
                        let (part, whole) = (part[at], whole[index]);
                        let is_near =
                            |a: f64, b: f64| a == b || a.is_nan() && b.is_nan() || (a - b).abs() <= 1e-9 * b.abs();
                        // Some allowances come from a tensor's worst element, which a slice may lack.
                        let is_tighter = part.hard < whole.hard && !is_near(part.hard, whole.hard);
                        tighter += usize::from(is_tighter);
                        is_near(part.value, whole.value) && (is_tighter || is_near(part.hard, whole.hard))
                    }
                    (Elements::Whole(part), Elements::Whole(whole)) => part[at].value == whole[index].value,
                    _ => false,
                };
                assert!(
                    agree,
                    "{formula} at {index}: {:?}, not {:?}",
                    part.part(at..at + 1),
                    whole.part(index..index + 1)
                );
                compared += 1;
            }
        }
    }
    assert!(compared > 5000 && tighter < compared / 50, "{tighter} of {compared}");
}

#[test]
fn a_row_costs_what_it_reads() {
    let case = Case::new().input("x", &[300, 200], &normal(0, 60_000, 0.0, 1.0));
    let inputs = |_, indices: &[usize]| case.inputs[0].3.at(indices);
    let cost = |formula: &str| {
        let (graph, root) = case.lower(formula).unwrap();
        let oracle = SlicedOracle { graph: &graph, inputs: &inputs, model: case.model };
        let cost = oracle.slices(root, &[0], 10_000).map(|it| it.cost);
        assert_eq!(oracle.check_cost(root, &[0], 10_000).is_ok(), cost.is_ok(), "{formula}");
        cost
    };
    assert!(matches!(cost("x @ transpose(x / sum(x, None))"), Err(NoSlices::TooCostly)));
    assert!(cost("softmax(x)").unwrap() < 2000 && cost("x @ transpose(x)").unwrap() < 1000);
    assert!(matches!(cost("x / sum(x, None)"), Err(NoSlices::TooCostly)));
}
