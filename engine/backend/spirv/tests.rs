//! Runs small shaders on the virtual GPU, through the backend's trait. Those in GLSL need its compiler.

use kernspec_oracles::dtype::Dtype;

use super::program::Loaded;
use crate::backend::{Argument, Buffer, FaultKind, Launch, Pass, Program, Result, SubgroupShape, Subgroups, Value};
use crate::language::shader::source_of_draft;
use crate::language::wgsl::shader::Shader;
use crate::language::wgsl::translate::to_spirv;
use crate::language::{self, Source, spirv};

/// `y` has this many words, and starts as their indices.
const WORDS: u32 = 128;

fn wgsl(declarations: &str, body: &str) -> Source {
    let text = format!(
        "@group(0) @binding(0) var<storage, read_write> y: array<u32>; {declarations}
        @compute @workgroup_size({WORDS})
        fn main(@builtin(local_invocation_index) i: u32, @builtin(workgroup_id) group: vec3u) {{
            {body}
        }}"
    );
    source_of_draft(language::WGSL, "k.wgsl", &text)
}

fn glsl(declarations: &str, body: &str) -> Source {
    let extensions = [
        "KHR_shader_subgroup_arithmetic",
        "KHR_shader_subgroup_ballot",
        "KHR_shader_subgroup_shuffle_relative",
        "KHR_shader_subgroup_clustered",
        "EXT_shader_explicit_arithmetic_types",
    ];
    let extensions = String::from_iter(extensions.map(|name| format!("#extension GL_{name} : require\n")));
    let text = format!(
        "#version 450\n{extensions}#line 1\nlayout(local_size_x = {WORDS}) in; layout(binding = 3) buffer Y {{ uint y[]; }};
        {declarations}
        void main() {{ uint i = gl_LocalInvocationIndex, lane = gl_SubgroupInvocationID;
            {body}
        }}"
    );
    source_of_draft(language::GLSL, "k.comp", &text)
}

/// Returns `y`, which both schedules must agree on.
fn run_with(source: &Source, groups: u64, size: u32, is_linear: bool) -> Result<Vec<u32>> {
    let mut program = Loaded::new(source)?;
    let parameters = program.signatures().remove(0).parameters.unwrap().into_iter();
    let arguments = Vec::from_iter(parameters.map(|it| Argument { name: it.name, value: Value::Buffer(0) }));
    let pass = Pass { entry: None, groups: [groups, 1, 1], block: None, axes: 1, shared: 0, arguments };
    let mut results = Vec::new();
    for variant in [0, 1] {
        let bytes = Vec::from_iter((0..WORDS).flat_map(u32::to_le_bytes));
        let (shape, strides, end, role) = (vec![WORDS as usize], vec![1], bytes.len(), Default::default());
        let (name, dtype, bytes) = ("y".into(), Dtype::U32, bytes.into());
        let mut buffers =
            [Buffer { name, dtype, shape, strides, offset: 0, start: 0, end, reads_past: 0, role, bytes }];
        let subgroups = Some(Subgroups { stated_sizes: Vec::new(), chosen: SubgroupShape { size, is_linear } });
        program
            .launch(&Launch { passes: vec![pass.clone()], variant, subgroups, ..Launch::default() }, &mut buffers)?;
        results.push(bytemuck::pod_collect_to_vec::<u8, u32>(&buffers[0].bytes));
    }
    assert_eq!(results[0], results[1], "{}", source.text);
    Ok(results.remove(0))
}

fn run(source: &Source) -> Result<Vec<u32>> {
    run_with(source, 1, 32, true)
}

fn fault(source: &Source) -> Option<FaultKind> {
    run(source).err().map(|fault| fault.kind)
}

fn each(value: impl Fn(u32) -> u32) -> Result<Vec<u32>> {
    Ok((0..WORDS).map(value).collect())
}

#[test]
fn a_barrier_orders_only_the_memory_that_it_names() {
    let through = |array: &str, barrier: &str| {
        let body = format!("{array}[i] = i + 1u; {barrier} let v = {array}[127u - i]; storageBarrier(); y[i] = v;");
        run(&wgsl("var<workgroup> tile: array<u32, 128>;", &body))
    };
    assert_eq!(through("tile", "workgroupBarrier();"), each(|i| 128 - i));
    assert_eq!(through("y", "storageBarrier();"), each(|i| 128 - i));
    assert_eq!(through("tile", "storageBarrier();").unwrap_err().kind, FaultKind::Race);
    assert_eq!(
        through("y", "workgroupBarrier();").unwrap_err().message,
        "k.wgsl:4: race: thread 0 of workgroup 0 reads y[127], which thread 127 of workgroup 0 wrote at k.wgsl:4. \
         Put `storageBarrier()` between the two, or use atomics: `workgroupBarrier()` orders no buffer"
    );
}

#[test]
fn a_barrier_that_only_some_threads_reach_is_a_race() {
    let fault = |body: &str| fault(&wgsl("fn wait() { storageBarrier(); }", &format!("let n = y[40]; {body}")));
    for wrong in [
        "if i >= n { return; } workgroupBarrier();",
        "if i >= 64u { return; } workgroupBarrier();",
        "if i == 3u { wait(); }",
        "if i < n { wait(); } else { wait(); }",
        "for (var j = i; j < 2u * n; j += 61u) { workgroupBarrier(); }",
    ] {
        assert_eq!(fault(wrong), Some(FaultKind::Race), "{wrong}");
    }
    for right in [
        "workgroupBarrier(); if i >= n { return; }",
        "if n == 40u { return; } wait();",
        "for (var j = 0u; j < n; j++) { if j % 2u == 0u { wait(); } workgroupBarrier(); }",
    ] {
        assert_eq!(fault(right), None, "{right}");
    }
}

#[test]
fn an_index_is_checked_against_its_own_array() {
    let message = |body: &str| run(&wgsl("var<workgroup> tile: array<array<u32, 16>, 9>;", body)).unwrap_err().message;
    let start = "k.wgsl:4: out of bounds: thread";
    assert_eq!(
        message("y[i] = tile[0][i];"),
        format!("{start} 16 of workgroup 0 reads tile[0][16], and that array has 16 elements. It reaches y[16]")
    );
    assert_eq!(
        message("var own: array<u32, 4>; own[i32(i) - 1] = 1u; y[i] = own[0];"),
        format!("{start} 0 of workgroup 0 writes own[-1], and that array has 4 elements")
    );
    assert_eq!(
        message("y[i - 1u] = 0u;"),
        format!("{start} 0 of workgroup 0 writes 4 bytes at y[-1], before the start of y")
    );
}

#[test]
fn wgsl_may_read_out_of_bounds_if_it_discards_the_value() {
    for stray in ["y[i + 128u]", "tile[i + 4u]", "own[i + 4u]", "array(1u, 2u)[i + 2u]"] {
        let with = |limit: u32| {
            let body = format!("var own: array<u32, 4>; own[i % 4u] = i; y[i] = select({stray}, 1u, i < {limit}u);");
            run(&wgsl("var<workgroup> tile: array<u32, 4>;", &body)).map_err(|fault| fault.kind)
        };
        assert_eq!((with(128).ok(), with(127)), (each(|_| 1).ok(), Err(FaultKind::StrayAccess)), "{stray}");
    }
}

#[test]
fn wgsl_has_the_values_that_its_standard_gives() {
    // Each is computed from `y`, so that no compiler folds it.
    for (expression, expected) in [
        ("zeroed[i] + arrayLength(&y)", 128),
        ("seven / (seven - 7u) + seven % (seven - 7u)", 7),
        ("u32(-i32(seven) / 2) + u32(-i32(seven) % 4)", -6i32 as u32),
        ("u32(extractBits(i32(seven), 1u, 2u)) ^ insertBits(0u, seven, 4u, 2u)", !0x30),
        ("reverseBits(seven) + countOneBits(seven) + firstLeadingBit(seven)", 0xe000_0005),
        ("pack2x16float(vec2(x, -0.5))", 0xb800_4700),
        ("pack4x8snorm(unpack4x8unorm(seven * 0x2400u + 3u) * vec4(0.0, -2.0, 0.0, 0.0))", 0x8100),
        ("u32(dot4I8Packed(seven + 0xff00u, 0x0203u))", 19),
        ("u32(round(x / 2.0) + round(x - 4.5) + ldexp(x, 2) + frexp(x).fract * 8.0)", 41),
        ("u32((mat2x2(x, 1.0, 2.0, 3.0) * vec2(1.0, 10.0)).y + determinant(mat2x2(x, 1.0, 2.0, 3.0)))", 50),
        ("u32(length(cross(vec3(x, 0.0, 0.0), vec3(0.0, 3.0, 4.0))))", 35),
        ("u32(pow(x, 2.0) + exp(log(x)) + 0.5)", 56),
        ("u32((i64(seven) << 40u) >> 38u) + array(5u, 6u, 7u, 8u)[seven - 5u]", 35),
    ] {
        let body = format!("let seven = y[i] - i + 7u; let x = f32(seven); y[i] = {expression};");
        assert_eq!(run(&wgsl("var<workgroup> zeroed: array<u32, 128>;", &body)), each(|_| expected), "{expression}");
    }
}

#[test]
fn subgroups_have_every_size_and_only_their_active_threads_take_part() {
    for size in [4, 8, 16, 32, 64] {
        let run = |body: &str| run_with(&wgsl("", body), 1, size, true);
        let members = |i: u32| i / size * size..(i / size + 1) * size;
        assert_eq!(run("y[i] = subgroupAdd(i);"), each(|i| members(i).sum()));
        assert_eq!(run("y[i] = subgroupExclusiveAdd(1u) + subgroupShuffleXor(i, 3u);"), each(|i| i % size + (i ^ 3)));
        assert_eq!(
            run("if i % 3u == 0u { y[i] = subgroupAdd(1u); }"),
            each(|i| if i % 3 == 0 { members(i).filter(|other| other % 3 == 0).count() as u32 } else { i })
        );
        // The two warps of a wide subgroup must stay in one iteration.
        assert_eq!(
            run("for (var n = 0u; n < 4u; n++) { if i / 32u == n { y[i] = subgroupAdd(1u); } }"),
            each(|_| size.min(32))
        );
        assert_eq!(
            run("loop { if subgroupBroadcastFirst(i % 2u) == i % 2u { y[i] = subgroupAdd(1u); break; } }"),
            each(|_| size / 2)
        );
        assert_eq!(run("y[i] = subgroupShuffleDown(i, 1u);").unwrap_err().kind, FaultKind::Uninitialised);
    }
}

#[test]
fn a_subgroup_need_not_have_consecutive_threads() {
    let source = wgsl("", "y[i] = subgroupMax(i) - subgroupMin(i);");
    assert_eq!(run_with(&source, 1, 16, true), each(|_| 15));
    assert_eq!(run_with(&source, 1, 16, false), each(|_| 120));
}

#[test]
fn only_a_subgroup_barrier_orders_memory_and_only_within_its_subgroup() {
    let exchange = |between: &str, distance: u32, size: u32| {
        let body = format!("tile[i] = i + 1u; {between} y[i] = tile[i ^ {distance}u];");
        run_with(&wgsl("var<workgroup> tile: array<u32, 128>;", &body), 1, size, true).map_err(|fault| fault.kind)
    };
    for size in [8, 32, 64] {
        assert_eq!(exchange("subgroupBarrier();", size / 2, size).ok(), each(|i| (i ^ (size / 2)) + 1).ok());
        assert_eq!(exchange("subgroupBarrier();", size, size), Err(FaultKind::Race));
        assert_eq!(exchange("_ = subgroupAdd(i);", 1, size), Err(FaultKind::Race));
    }
}

#[test]
fn a_damaged_module_is_refused_or_decoded_and_never_a_panic() {
    let body = "var own: array<u32, 4>; for (var n = 0u; n < y[0]; n++) { own[n] = subgroupAdd(n); }
        tile[i] = vec2(sqrt(f32(own[i]))); workgroupBarrier(); y[i] = u32(dot(tile[0], tile[1]));";
    let shader = Shader::of(&wgsl("var<workgroup> tile: array<vec2f, 128>;", body)).unwrap();
    let words = to_spirv(&shader, "main").unwrap().words;
    let decodes = |words: &[u32]| {
        let text = spirv::text_of(bytemuck::cast_slice(words)).unwrap_or_default();
        Loaded::new(&source_of_draft(language::SPIRV, "k.spv", &text)).is_ok()
    };
    assert!(decodes(&words));
    let mut refused = 0;
    for (position, &word) in words.iter().enumerate() {
        for other in [0, word.wrapping_add(1), word.wrapping_sub(1), u32::MAX] {
            refused += usize::from(!decodes(&[&words[..position], &[other], &words[position + 1..]].concat()));
        }
        assert!(!decodes(&words[..position]));
    }
    assert!(refused > words.len());
}

#[test]
#[ignore = "needs glslc"]
fn glsl_orders_a_buffer_only_with_a_fence_before_the_barrier() {
    let through = |between: &str| {
        let body = format!("y[i] = i + 1; {between} uint v = y[127 - i]; groupMemoryBarrier(); barrier(); y[i] = v;");
        run(&glsl("", &body)).map_err(|fault| fault.kind)
    };
    for right in ["memoryBarrierBuffer(); barrier();", "memoryBarrier(); if (i > 999) return; barrier();"] {
        assert_eq!(through(right).ok(), each(|i| 128 - i).ok(), "{right}");
    }
    for wrong in ["barrier();", "memoryBarrierBuffer();", "memoryBarrierShared(); barrier();"] {
        assert_eq!(through(wrong), Err(FaultKind::Race), "{wrong}");
    }
}

#[test]
#[ignore = "needs glslc"]
fn the_last_workgroup_reads_the_others_results_only_from_a_coherent_buffer_after_a_fence() {
    let last_sums = |qualifier: &str, fence: &str| {
        let body = format!(
            "if (i > 0) return; parts[1 + gl_WorkGroupID.x] = 10; {fence}
            if (atomicAdd(y[0], 1) == 2) {{ {fence} y[9] = parts[1] + parts[2] + parts[3]; }}"
        );
        let view = format!("layout(binding = 3) {qualifier} buffer Parts {{ uint parts[]; }};");
        run_with(&glsl(&view, &body), 3, 32, true).map(|y| y[9]).map_err(|fault| fault.kind)
    };
    assert_eq!(last_sums("coherent", "memoryBarrierBuffer();"), Ok(30));
    assert_eq!(last_sums("coherent", ""), Err(FaultKind::Race));
    assert_eq!(last_sums("", "memoryBarrierBuffer();"), Err(FaultKind::Race));
}

#[test]
#[ignore = "needs glslc"]
fn glsl_starts_no_variable_as_zero() {
    for wrong in ["y[i] = tile[i];", "uint sum; sum += i; y[i] = sum;", "uint own[4]; own[i % 4] = 1; y[i] = own[0];"] {
        assert_eq!(fault(&glsl("shared uint tile[128];", wrong)), Some(FaultKind::Uninitialised), "{wrong}");
    }
    assert_eq!(run(&glsl("shared uint tile[128];", "uint v = tile[i]; y[i] = i > 999 ? v : 1;")), each(|_| 1));
}

#[test]
#[ignore = "needs glslc"]
fn glsl_has_narrow_and_wide_types_and_ballots_with_and_without_optimisation() {
    for (expression, expected) in [
        ("uint(int8_t(seven * 20)) + uint(uint16_t(seven) - uint16_t(8))", 65419),
        ("uint(float16_t(seven) * 293.0hf)", 2052),
        ("uint((uint64_t(seven) << 33) / 3 >> 20) + uint(double(seven) * 0.5lf)", 19117),
        ("pack32(unpack8(seven * 0x01020304).wzyx)", 0x1c15_0e07),
        ("uint(inverse(mat2(seven, 3, 2, 1))[1][1] + mod(-float(seven), 4.0))", 8),
        ("subgroupBallotBitCount(subgroupBallot(lane > seven)) + subgroupClusteredAdd(seven, 4)", 84),
        ("subgroupBallotFindMSB(gl_SubgroupLeMask) - lane + gl_NumSubgroups", 2),
    ] {
        for options in [vec![], vec!["-O".into()]] {
            let source = glsl("", &format!("uint seven = y[i] - i + 7; y[i] = {expression};"));
            assert_eq!(run_with(&Source { options, ..source }, 1, 64, false), each(|_| expected), "{expression}");
        }
    }
}
