//! The fill that mixes an input's allowed special values (NaN, infinities, -0, subnormals) with ordinary ones.
//!
//! Its first draws go through every kind of value, in every input, at every position. Later draws combine them at
//! random.

use super::{FillRequest, Pattern, Patterns, each};
use crate::plan::survey::{Survey, SurveyedInput};

/// A plain NaN, a negative one, and one with a full payload, which code that rounds by adding to the bits turns into
/// zero.
const QUIET_NANS: [u64; 3] = [0x7ff8 << 48, 0xfff8 << 48, u64::MAX >> 1];

#[derive(Clone, Copy, PartialEq)]
enum Special {
    Nan,
    Infinity,
    NegativeInfinity,
    NegativeZero,
    Subnormal,
}

/// Where in a row the special values go.
#[derive(Clone, Copy)]
enum Positions {
    /// From the start of the row, as with left padding.
    Prefix,
    Scattered,
    /// All of some rows.
    Rows,
    First,
    Last,
    AllButOne,
    /// To the end of the row, as with a causal mask.
    Suffix,
    Middle,
    Everywhere,
}

use Positions::*;
use Special::*;

const KINDS: [Special; 5] = [Nan, Infinity, NegativeInfinity, NegativeZero, Subnormal];
const POSITIONS: [Positions; 9] = [Prefix, Scattered, Rows, First, Last, AllButOne, Suffix, Middle, Everywhere];

fn allows(input: &SurveyedInput, kind: Special) -> bool {
    input.format.is_some_and(|format| match kind {
        Nan => input.allow.nan,
        Infinity => input.allow.infinity && format.has_infinity(),
        NegativeInfinity => input.allow.negative_infinity && format.has_infinity(),
        NegativeZero => input.allow.negative_zero,
        Subnormal => input.allow.subnormal,
    })
}

/// Each kind of value with the inputs that get it: each input alone, since a NaN in one would hide another's, and then
/// all together.
fn sources(survey: &Survey) -> Vec<(Special, Vec<usize>)> {
    let mut sources = Vec::new();
    for kind in KINDS {
        let inputs = survey.inputs_where(|input| allows(input, kind));
        sources.extend(inputs.iter().map(|&input| (kind, vec![input])));
        sources.extend((inputs.len() > 1 && survey.reduces).then_some((kind, inputs)));
    }
    sources
}

/// Where each result depends on one element, a long run and a scattering include all the other positions.
fn positions(survey: &Survey) -> &'static [Positions] {
    if survey.reduces { &POSITIONS } else { &POSITIONS[..2] }
}

/// The first pattern has every kind in every input. Those with a prefix come next, and need rows longer than a tile.
pub fn patterns(survey: &Survey) -> Patterns {
    match sources(survey).len() {
        0 => Patterns::all_long(0),
        sources => Patterns { count: 1 + sources * positions(survey).len(), long: 1 + sources },
    }
}

/// The kinds of value that this input gets, and where.
fn choose(request: &FillRequest) -> (Vec<Special>, Positions) {
    let (survey, sources) = (request.survey, sources(request.survey));
    let allowed = Vec::from_iter(KINDS.into_iter().filter(|&kind| allows(&survey.inputs[request.position], kind)));
    let Some(draw) = request.draw.checked_sub(1).filter(|_| !allowed.is_empty()) else { return (allowed, Scattered) };
    if let Some(&places) = positions(survey).get(draw / sources.len()) {
        let (kind, inputs) = &sources[draw % sources.len()];
        return (Vec::from_iter(inputs.contains(&request.position).then_some(*kind)), places);
    }
    // The inputs mostly use the same positions, so special values meet each other as well as ordinary ones.
    let places = if request.key.below(u64::MAX - 4, 4) == 0 { Scattered } else { request.variant(&POSITIONS) };
    (if request.shared.below(0, 2) == 0 { vec![request.key.pick(u64::MAX - 5, &allowed)] } else { allowed }, places)
}

pub fn special<'a>(request: &'a FillRequest) -> Pattern<'a> {
    let (kinds, places) = choose(request);
    let (plain, length) = (request.plain(), request.row_length());
    if kinds.is_empty() {
        return each(plain);
    }
    let smallest_normal = request.dtype.format().map_or(0.0, |format| format.min_normal());
    // One row is sure to have the pattern in full, and under `Rows` the next is sure not to.
    let rows = (request.count() / length).max(1);
    let sure_row = request.shared.below(1, rows);
    each(move |index| {
        let ((row, column), key) = (request.row_of(index), request.key.with(index as u64).with(0));
        let (is_sure, is_next) = (index / length == sure_row, index / length == (sure_row + 1) % rows);
        let is_special = match places {
            Prefix if is_sure => column < (length - 1).max(1),
            Prefix => column < row.below(0, length),
            Scattered => index == 0 || index + 1 == request.count() || key.below(1, 3) == 0,
            Rows => is_sure || !is_next && row.below(0, 2) == 0,
            First => column == 0,
            Last => column == length - 1,
            AllButOne => column != row.below(0, length),
            Suffix if is_sure => column >= 1.min(length - 1),
            Suffix => column > row.below(0, length),
            Middle => column == length / 2,
            Everywhere => true,
        };
        if !is_special {
            // The two zeros compare equal, so they must meet.
            return if kinds.contains(&NegativeZero) && key.below(5, 4) == 0 { 0.0 } else { plain(index) };
        }
        match key.pick(2, &kinds) {
            Nan => f64::from_bits(key.pick(3, &QUIET_NANS)),
            Infinity => f64::INFINITY,
            NegativeInfinity => f64::NEG_INFINITY,
            NegativeZero => -0.0,
            Subnormal => request.signed(key, smallest_normal * key.pick(3, &[1.0, 1.0, 0.01]) * key.uniform(4)),
        }
    })
}
