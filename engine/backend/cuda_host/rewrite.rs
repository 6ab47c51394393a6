//! Turns the CUDA syntax that no macro can express into C++, after preprocessing. Every token keeps its line.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::ops::Range;

use super::shared::GUARD;
use crate::backend::{Fault, FaultKind, Result};
use crate::language::lexer::{Dialect, Token, outermost, past_group, split_at_commas, tokens};

/// With a number after it, a function that is never defined: the link fails only if an entry point can reach the PTX.
pub const PTX_SYMBOL: &str = "kernspec_inline_ptx_";

/// How the names of functions and types that cannot be emulated begin, and what they are for.
const UNSUPPORTED: [(&str, &str); 3] = [
    ("nvcuda", "tensor cores"),
    (
        "tex1D tex2D tex3D texCubemap surf1D surf2D surf3D cudaTextureObject_t cudaSurfaceObject_t",
        "textures or surfaces",
    ),
    ("__pipeline_ __cvta_ __cluster_dims__", "asynchronous copies, address spaces or clusters"),
];
/// Sources for NVRTC, which has no `<stdint.h>`, define these themselves, and seldom as the host does.
const STANDARD_TYPES: &str = "int8_t int16_t int32_t int64_t uint8_t uint16_t uint32_t uint64_t size_t ptrdiff_t \
    intptr_t uintptr_t ulong";

pub const DYNAMIC_SHARED: &str = "::kernspec::dynamic_shared";

pub struct Rewritten {
    pub text: String,
    /// Where each piece of inline PTX stands.
    pub ptx: Vec<String>,
}

pub fn cannot_emulate(place: impl Display, what: &str) -> Fault {
    FaultKind::Build
        .because(format!("{place}: cuda-host cannot emulate {what}: test this kernel with `--backend cuda`"))
}

/// What a table says of a name.
pub fn look_up(table: &[(&str, &'static str)], name: &str) -> Option<&'static str> {
    table.iter().find(|(starts, _)| starts.split(' ').any(|start| name.starts_with(start))).map(|row| row.1)
}

pub fn rewrite(text: &str) -> Result<Rewritten> {
    let tokens: Vec<Token> = tokens(text, Dialect::C).into_iter().filter(|token| !token.system).collect();
    let mut editor = Editor { tokens: &tokens, edits: BTreeMap::new() };
    let mut ptx = Vec::new();
    for (index, token) in tokens.iter().enumerate() {
        let place = || format!("{}:{}", unescape(token.file), token.line);
        match token.text {
            "__global__" => editor.erase(index..index + 1),
            // C++ linkage lets a kernel share its name with a function of the C library, such as `select`.
            "\"C\"" if editor.text(index.wrapping_sub(1)) == "extern" => editor.replace(index, "\"C++\""),
            "__shared__" => editor.shared(index),
            "__launch_bounds__" => editor.launch_bounds(index),
            "<<<" => editor.launch(index),
            "typedef" | "using" => editor.standard_type(index),
            "asm" | "__asm" | "__asm__" => ptx.extend(editor.assembly(index, ptx.len()).then(place)),
            name if matches!(editor.text(index + 1), "(" | "<" | "::" | ";") || name.ends_with("Object_t") => {
                look_up(&UNSUPPORTED, name).map_or(Ok(()), |what| Err(cannot_emulate(place(), what)))?;
            }
            _ => {}
        }
    }

    let mut edited: String =
        (0..ptx.len()).map(|number| format!("extern \"C\" void {PTX_SYMBOL}{number}();")).collect();
    let (first_marker, _) = text.split_at(text.find('\n').map_or(0, |end| end + 1));
    edited = format!("{first_marker}{edited}\n");
    let mut copied = first_marker.len();
    for (&index, replacement) in &editor.edits {
        edited.extend([&text[copied..tokens[index].start], replacement]);
        copied = tokens[index].span().end;
    }
    Ok(Rewritten { text: edited + &text[copied..], ptx })
}

/// Replaces single tokens only, since line markers lie between them.
struct Editor<'a> {
    tokens: &'a [Token<'a>],
    edits: BTreeMap<usize, String>,
}

impl<'a> Editor<'a> {
    fn text(&self, index: usize) -> &'a str {
        self.tokens.get(index).map_or("", |token| token.text)
    }

    fn replace(&mut self, index: usize, text: &str) {
        self.edits.insert(index, text.to_owned());
    }

    fn erase(&mut self, range: Range<usize>) {
        range.for_each(|index| self.replace(index, &" ".repeat(self.text(index).len())));
    }

    /// The first of these tokens from `start` on, outside brackets.
    fn find(&self, start: usize, wanted: &[&str]) -> Option<usize> {
        outermost(&self.tokens[start..]).map(|index| start + index).find(|&index| wanted.contains(&self.text(index)))
    }

    /// `__shared__ float a[8];` becomes a `typedef`, storage between guards, and a static reference named `a`.
    fn shared(&mut self, keyword: usize) {
        let start =
            (0..keyword).rfind(|&index| matches!(self.text(index), ";" | "{" | "}" | ":")).map_or(0, |end| end + 1);
        let Some(end) = self.find(keyword, &[";"]) else { return };
        let mut is_dynamic = false;
        for index in outermost(&self.tokens[start..end]).map(|index| start + index) {
            is_dynamic |= self.text(index) == "extern";
            match self.text(index) {
                "extern" | "static" | "__shared__" => self.erase(index..index + 1),
                // The storage is aligned more strictly than these can ask.
                "alignas" | "__attribute__" => self.erase(index..past_group(self.tokens, index + 1)),
                _ => {}
            }
        }

        let mut definitions = ";".to_owned();
        let mut first = start;
        for declarator in split_at_commas(&self.tokens[start..end]) {
            let words = outermost(declarator).map(|index| first + index).filter(|&index| self.tokens[index].is_word());
            if let Some(at) = words.filter(|index| !self.edits.contains_key(index)).last() {
                let (name, alias, storage) =
                    (self.text(at), format!("kernspec_type_{at}"), format!("kernspec_shared_{at}"));
                self.replace(at, &alias);
                if !is_dynamic {
                    definitions += &format!(
                        " static ::kernspec::Shared<sizeof({alias})> {storage}; \
                         static const bool {storage}_declared = {storage}.declare(\"{name}\");"
                    );
                }
                let storage = if is_dynamic { DYNAMIC_SHARED } else { &storage };
                definitions += &format!(" static {alias}& {name} = *({alias}*)({storage}.bytes + {GUARD});");
            }
            first += declarator.len() + 1;
        }
        self.replace(keyword, "typedef   ");
        self.replace(end, &definitions);
    }

    /// Moves the bounds into the body, where they are checked.
    fn launch_bounds(&mut self, keyword: usize) {
        let end = past_group(self.tokens, keyword + 1).min(self.tokens.len());
        if let Some(body) = self.find(end, &["{", ";"]).filter(|&index| self.text(index) == "{") {
            let arguments = self.tokens[keyword + 1..end].windows(2).map(|pair| {
                let gap = if pair[0].span().end == pair[1].start { "" } else { " " };
                [gap, pair[1].text].concat()
            });
            self.replace(body, &format!("{{ ::kernspec::launch_bounds({};", arguments.collect::<String>()));
        }
        self.erase(keyword..end);
    }

    /// `kernel<<<grid, block>>>(x)` becomes a plain call, in host code that is never run.
    fn launch(&mut self, open: usize) {
        let closes = |&index: &usize| (0..4).map(|ahead| self.text(index + ahead)).eq([">", ">", ">", "("]);
        if let Some(close) = (open..self.tokens.len()).take_while(|&index| self.text(index) != ";").find(closes) {
            self.erase(open..close + 3);
        }
    }

    fn standard_type(&mut self, keyword: usize) {
        let Some(end) = self.find(keyword, &[";"]) else { return };
        let name = if self.text(keyword) == "using" { keyword + 1 } else { end - 1 };
        let is_at_file_scope = || {
            let count = |brace| self.tokens[..keyword].iter().filter(|token| token.text == brace).count();
            count("{") == count("}")
        };
        if STANDARD_TYPES.split(' ').any(|standard| standard == self.text(name)) && is_at_file_scope() {
            self.erase(keyword..end);
        }
    }

    /// Whether the statement holds any instruction: an empty one only restrains the optimiser.
    fn assembly(&mut self, keyword: usize, number: usize) -> bool {
        let Some(open) = self.find(keyword, &["("]) else { return false };
        let end = past_group(self.tokens, open);
        let mut template = self.tokens[open + 1..end].iter().take_while(|token| !token.text.starts_with([':', ')']));
        let has_code = template.any(|token| token.text != "\"\"");
        self.erase(keyword..end);
        if has_code {
            self.replace(keyword, &format!("{PTX_SYMBOL}{number}()"));
        }
        has_code
    }
}

/// Undoes the escapes in a line marker's path: Clang writes bytes past ASCII in octal.
fn unescape(quoted: &str) -> String {
    let (mut bytes, mut rest) = (Vec::new(), quoted);
    while let Some((plain, escaped)) = rest.split_once('\\') {
        let octal = escaped.get(..3).and_then(|digits| u8::from_str_radix(digits, 8).ok());
        bytes.extend(plain.bytes().chain(octal.or(escaped.bytes().next())));
        rest = escaped.get(if octal.is_some() { 3 } else { 1 }..).unwrap_or("");
    }
    String::from_utf8_lossy(&[&bytes, rest.as_bytes()].concat()).into_owned()
}
