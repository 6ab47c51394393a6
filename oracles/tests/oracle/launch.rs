//! The functions that describe a kernel's buffers, which NumPy cannot check.

use kernspec_oracles::dtype::Dtype;
use kernspec_oracles::lower::Scope;
use kernspec_oracles::strided::Strided;

use crate::support::read;

#[test]
fn strides_and_offsets_come_from_the_layout() {
    let mut scope = Scope::default();
    let x = scope.graph.input(0, &[2, 3], Dtype::F32);
    scope.define("x", x);
    scope.set_layout(x, Strided { shape: [2, 3][..].into(), strides: [1, 4][..].into(), offset: 5 });
    let formulas = ["stride(x, 0)", "stride(x, -1)", "offset(x)", "numel(x)"].map(|formula| read(formula).unwrap());
    assert_eq!(scope.sizes(&formulas).unwrap(), [1, 4, 5, 6]);
    assert!(scope.size(&read("offset(-x)").unwrap()).unwrap_err().message.contains("own buffers"));
}
