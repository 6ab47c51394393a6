//! What kernels rely on a device and its driver for.

use kernspec_oracles::dtype::Dtype;

use super::site::{Site, failed};
use super::{Check, Finding, Unmet};
use crate::backend::Probe;
use crate::judge;
use crate::report::Category;
use crate::spec::FailureKind::{self, Accuracy, Nondeterministic, Overrun, Unwritten};
use crate::tools::bench::Untimed;

/// How wrong values can show.
pub const WRONG: &[FailureKind] = &[Accuracy, Nondeterministic, Unwritten];

pub const CHECKS: &[Check] = &[
    check("round-trips", "Every dtype that the device holds comes back as it went", round_trips),
    check("pooling", "Kept buffers save at least 90% of allocations", pooling),
    check("overlap", "A copy runs while a kernel does", overlap),
    check("unified-memory", "The host and a kernel share memory with no copy", unified_memory),
    check("peer-copy", "Bytes go straight from one GPU to another", peer_copy),
    check("atomics", "No atomic add is lost", |site| racing(site, "atomics", "a plain load and store")),
    check("barriers", "Shared memory is whole after a barrier", |site| racing(site, "barriers", "a missing barrier")),
    check("struct-alignment", "Members lie where the language says", struct_alignment),
    check("grid-barrier", "A launch sees all that the one before wrote", |site| {
        racing(site, "grid", "a single launch")
    }),
    check("build-cache", "No cache serves the build of an older source", build_cache),
    check("foreign-buffer", "Another device's buffer is refused", foreign_buffer),
    check("ring-buffer", "A resident kernel loses, repeats and reorders no message", ring_buffer),
];

const fn check(name: &'static str, about: &'static str, run: fn(&mut Site) -> Finding) -> Check {
    Check { category: Category::Hardware, name, about, run }
}

/// Where a dtype's default range would leave its high bits alone.
const RANGES: [(Dtype, &str); 6] = [
    (Dtype::I16, "[-32768, 32767]"),
    (Dtype::U16, "[0, 65535]"),
    (Dtype::I32, "[-2147483648, 2147483647]"),
    (Dtype::U32, "[0, 4294967295]"),
    (Dtype::I64, "[-9223372036854775807, 9223372036854775807]"),
    (Dtype::U64, "[0, 9223372036854775807]"),
];

fn round_trips(site: &mut Site) -> Finding {
    let (mut count, mut lack) = (0, None);
    for dtype in site.target.device.dtypes.clone() {
        let range = RANGES
            .iter()
            .find(|(known, _)| *known == dtype)
            .map_or(String::new(), |(_, range)| format!(", range = {range}"));
        match site.must_pass("round_trip", &[("u32", dtype.name()), (", range = [0, 4000000000]", &range)]) {
            Ok(_) => count += 1,
            Err(Unmet::Ignored(reason)) => lack = Some(reason),
            Err(failure) => return Err(failure),
        }
    }
    if count == 0 {
        return Err(Unmet::Ignored(lack.unwrap_or_default()));
    }
    site.report.metrics.insert("dtypes".into(), count.into());
    match site.must_catch("a flipped bit", "copy", 1, WRONG) {
        // Only a backend that builds source can be given the twin.
        Err(Unmet::Ignored(_)) => Ok(()),
        finding => finding,
    }
}

fn racing(site: &mut Site, spec: &str, fault: &str) -> Finding {
    site.must_pass(spec, &[])?;
    if site.shows_races() { site.must_catch(fault, spec, 1, WRONG) } else { Ok(()) }
}

fn struct_alignment(site: &mut Site) -> Finding {
    let edits = [
        ("uint2 b; uint c;", "uint c; uint2 b;"),
        ("uint2 b; unsigned c;", "unsigned c; uint2 b;"),
        ("b: vec2<u32>, c: u32", "c: u32, b: vec2<u32>"),
    ];
    site.must_pass("structs", &[])?;
    site.must_fail("a member in a gap", "structs", &edits, &[Accuracy, Overrun, FailureKind::Build])
}

/// The paths stay the same, and in the languages that have headers only a header changes.
fn build_cache(site: &mut Site) -> Finding {
    site.must_pass("copy", &[])?;
    site.must_fail("a changed source", "copy", &[("EDITION 0", "EDITION 1"), ("EDITION = 0u", "EDITION = 1u")], WRONG)?;
    site.must_pass("copy", &[]).map(drop)
}

fn ring_buffer(site: &mut Site) -> Finding {
    let trial = site.must_pass("ring", &[])?;
    let bench = &trial.spec.benches[0];
    match trial.time(bench, site.target, &site.options).map_err(|error| Unmet::Failed(trial.mistake(&error).into()))? {
        // Each message is four bytes in, and four out.
        Ok(timed) => {
            site.report.metrics.insert("messages_per_second".into(), (timed.bytes / 8.0 / timed.seconds).round())
        }
        Err(Untimed::Failed(failure)) => return Err(Unmet::Failed(failure)),
        Err(Untimed::Cannot(reason)) => return Err(Unmet::Ignored(reason)),
    };
    let faults = ["a lost message", "a repeated message", "reordered messages"];
    faults.into_iter().zip(1..).try_for_each(|(what, fault)| site.must_catch(what, "ring", fault, WRONG))
}

/// What the worker counts for a probe, and for its faulty twin.
fn probe(site: &mut Site, probe: Probe, lack: &str) -> Result<[u64; 2], Unmet> {
    let count = |is_faulty| {
        let _turn = site.target.take_turn();
        let counted = site.target.worker().and_then(|mut worker| worker.probe(probe, is_faulty));
        counted
            .map_err(|fault| failed(judge::failure_kind(&fault), fault.message))?
            .ok_or_else(|| Unmet::Ignored(lack.into()))
    };
    let counts = [count(false)?, count(true)?];
    site.report.cases += 1;
    Ok(counts)
}

/// `holds` says whether the probe and its twin each came out well.
fn conclude(site: &mut Site, holds: [bool; 2], problem: String, fault: &str) -> Finding {
    match holds {
        [false, _] => return Err(failed(Accuracy, problem)),
        [true, true] => return Err(failed(FailureKind::Vacuous, format!("{fault} was not caught"))),
        [true, false] => site.report.caught.push(fault.into()),
    }
    Ok(())
}

fn pooling(site: &mut Site) -> Finding {
    let [pooled, unpooled] = probe(site, Probe::Allocations, "it keeps no pool of device buffers")?;
    site.report.metrics.extend([("allocations".into(), pooled as f64), ("without_pool".into(), unpooled as f64)]);
    let problem = format!("it made {pooled} allocations with its pool, and {unpooled} without");
    conclude(site, [pooled, unpooled].map(|count| 10 * count <= unpooled), problem, "a pool that forgets")
}

/// For a probe that says yes or no.
fn either(site: &mut Site, which: Probe, [lack, problem, fault]: [&str; 3]) -> Finding {
    let answers = probe(site, which, lack)?;
    conclude(site, answers.map(|answer| answer == 1), problem.into(), fault)
}

fn foreign_buffer(site: &mut Site) -> Finding {
    let texts =
        ["its buffers belong to no one device", "it took a buffer of another device", "a buffer that is accepted"];
    either(site, Probe::ForeignBuffer, texts)
}

fn overlap(site: &mut Site) -> Finding {
    either(
        site,
        Probe::Overlap,
        ["it runs no copy beside a kernel", "no copy overtook a kernel with its bytes intact", "a single queue"],
    )
}

fn unified_memory(site: &mut Site) -> Finding {
    let texts =
        ["its API offers no unified memory here", "the host and the kernel saw different memory", "a kernel on a copy"];
    either(site, Probe::UnifiedMemory, texts)
}

fn peer_copy(site: &mut Site) -> Finding {
    either(
        site,
        Probe::PeerCopy,
        ["it needs two CUDA GPUs that reach each other", "the peer got other bytes", "half a copy"],
    )
}
