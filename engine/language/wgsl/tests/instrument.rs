use crate::language::wgsl::instrument::{instrument, redirect};
use crate::language::wgsl::shader::Shader;

#[test]
fn every_form_of_access_to_a_runtime_sized_array_is_redirected() {
    let before = "struct Rows { n: u32, data: array<array<vec4u, 2>> }
        @group(0) @binding(0) var<storage, read_write> x: array<u32>;
        @group(0) @binding(1) var<storage, read_write> r: Rows;
        @group(0) @binding(2) var<storage, read_write> bins: array<atomic<u32>>;
        @compute @workgroup_size(1) fn main(@builtin(local_invocation_index) i: u32) { let p = &x;";
    for (written, redirected) in [
        ("x[i] += (x[x[i]]);", "x[<0 i>] += (x[<0 x[<0 i>]>]);"),
        ("(*p)[i /* ] */]++; p[i] = 1;", "(*p)[<0 i /* ] */>]++; p[<0 i>] = 1;"),
        ("r.data[i][i][i] = r.data[i][1].x;", "r.data[<1 i>][i][i] = r.data[<1 i>][1].x;"),
        (
            "atomicAdd(&(bins[i]), 1u); let q = &x[i] ; *q = 1;",
            "atomicAdd(&(bins[<2 i>]), 1u); let q = &x[<0 i>] ; *q = 1;",
        ),
        ("x[arrayLength (&(r.data))] = (arrayLength(p));", "x[<0 #1>] = (#0);"),
        ("var x = array(1, 2); x[i] = 1;", "var x = array(1, 2); x[i] = 1;"),
    ] {
        let uses = "x[0] = r.n + atomicLoad(&bins[0]);";
        let shader = Shader::of(&super::source(&format!("{before}{uses}{written}}}"), &[])).unwrap();
        let entry = shader.entry(None).unwrap();
        let edited = redirect(&shader, &entry);
        let short = edited.replace("kernspec_clamp_", "<").replace("(u32(", " ").replace("))]", ">]");
        assert_eq!(short.replace("kernspec_settings.length_", "#"), format!("{before}{uses}{redirected}}}"));
        instrument(&shader, &entry, true).unwrap();
    }
}
