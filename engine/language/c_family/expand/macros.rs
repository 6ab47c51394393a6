//! Stores macro definitions, and replaces their invocations by the rules of the C standard.

use std::collections::HashMap;
use std::rc::Rc;

use super::Origin;
use crate::language::lexer::{Token, is_word};
use crate::language::{Result, SourceError};

/// These limits stop a runaway macro before it exhausts the memory or the stack.
const MAX_REPLACEMENT_TOKENS: usize = 1 << 22;
const MAX_ARGUMENT_DEPTH: usize = 200;

/// A token that owns its text, as pasting with `##` requires.
#[derive(Clone)]
pub struct Piece {
    pub text: Rc<str>,
    pub follows_space: bool,
    pub origin: Origin,
    /// It named a macro inside that macro's own expansion, so it is never replaced.
    is_frozen: bool,
}

impl Piece {
    /// Drops the backslashes that continue a line.
    pub fn all_of(line: &[Token], file: usize) -> Vec<Piece> {
        let mut end = None;
        let piece = |token: &Token| Piece {
            text: token.text.into(),
            follows_space: end.replace(token.end()) != Some(token.start),
            origin: Origin { file, span: token.span() },
            is_frozen: false,
        };
        line.iter().filter(|token| token.text != "\\").map(piece).collect()
    }

    pub fn is(&self, text: &str) -> bool {
        *self.text == *text
    }

    pub fn is_word(&self) -> bool {
        is_word(&self.text)
    }

    pub fn respelled(&self, text: &str) -> Piece {
        Piece { text: text.into(), follows_space: true, origin: self.origin.clone(), is_frozen: false }
    }
}

pub fn spell(pieces: &[Piece]) -> String {
    let parts = pieces.iter().flat_map(|piece| [if piece.follows_space { " " } else { "" }, &piece.text]);
    String::from_iter(parts).trim_start().to_owned()
}

struct Macro {
    /// `None` for an object-like macro.
    parameters: Option<Vec<Rc<str>>>,
    /// The last parameter takes all remaining arguments.
    is_variadic: bool,
    body: Vec<Piece>,
}

/// What is left to scan, as a stack.
enum Next {
    Piece(Piece),
    /// The innermost active macro's replacement ends here.
    End,
}

#[derive(Default)]
pub struct Macros {
    /// `None` after an `#undef`.
    defined: HashMap<Rc<str>, Option<Rc<Macro>>>,
    /// The macros whose replacements are being scanned, outermost first.
    active: Vec<Rc<str>>,
    replacement_tokens: usize,
    argument_depth: usize,
}

impl Macros {
    pub fn define(&mut self, name: &Piece, definition: &[Piece]) {
        let has_parameters = definition.first().is_some_and(|open| open.is("(") && !open.follows_space);
        let close = definition.iter().position(|piece| piece.is(")")).filter(|_| has_parameters);
        let (list, body) = definition.split_at(close.map_or(0, |close| close + 1));
        let mut names = Vec::from_iter(list.iter().filter(|piece| piece.is_word()).map(|piece| piece.text.clone()));
        let dots = list.iter().position(|piece| piece.is("."));
        // GNU C lets the dots have a name of their own, as in `args...`.
        names.extend(dots.filter(|dots| !list[dots - 1].is_word()).map(|_| "__VA_ARGS__".into()));
        let defined = Macro { parameters: close.map(|_| names), is_variadic: dots.is_some(), body: body.to_vec() };
        self.defined.insert(name.text.clone(), Some(Rc::new(defined)));
    }

    pub fn undefine(&mut self, name: &Piece) {
        self.defined.insert(name.text.clone(), None);
    }

    /// `None` for a name that no directive has mentioned, which the compiler may define.
    pub fn is_defined(&self, name: &str) -> Option<bool> {
        self.defined.get(name).map(Option::is_some)
    }

    pub fn expand(&mut self, pieces: Vec<Piece>) -> Result<Vec<Piece>> {
        let mut stack = Vec::from_iter(pieces.into_iter().rev().map(Next::Piece));
        let (mut output, mut ended_replacement) = (Vec::new(), false);
        while let Some(next) = stack.pop() {
            let Next::Piece(mut name) = next else {
                self.active.pop();
                ended_replacement = true;
                continue;
            };
            // Without a space, a replacement's last token could fuse with the token after it.
            name.follows_space |= std::mem::take(&mut ended_replacement);
            name.is_frozen |= self.active.contains(&name.text);
            let found = self.defined.get(&name.text).cloned().flatten().filter(|_| !name.is_frozen);
            let Some(found) = found.filter(|found| found.parameters.is_none() || opens_arguments(&stack)) else {
                output.push(name);
                continue;
            };
            let arguments = self.take_arguments(&found, &mut stack, &mut name.origin);
            let mut replacement = self.substitute(&found, &found.body, &arguments)?;
            self.replacement_tokens += replacement.len() + 1;
            if self.replacement_tokens > MAX_REPLACEMENT_TOKENS {
                return Err(SourceError(format!("the macro `{}` expands to too much code", name.text)));
            }
            replacement.iter_mut().for_each(|piece| piece.origin = name.origin.clone());
            replacement.iter_mut().take(1).for_each(|first| first.follows_space = true);
            self.active.push(name.text);
            stack.push(Next::End);
            stack.extend(replacement.into_iter().rev().map(Next::Piece));
        }
        Ok(output)
    }

    /// Pops an invocation's parenthesised arguments, and extends its `origin` over them.
    fn take_arguments(&mut self, invoked: &Macro, stack: &mut Vec<Next>, origin: &mut Origin) -> Vec<Vec<Piece>> {
        let Some(parameters) = &invoked.parameters else { return Vec::new() };
        let (mut arguments, mut current, mut depth) = (Vec::new(), Vec::new(), 0);
        while let Some(next) = stack.pop() {
            let Next::Piece(piece) = next else {
                self.active.pop();
                continue;
            };
            origin.span.end = origin.span.end.max(piece.origin.span.end);
            depth += i32::from(piece.is("(")) - i32::from(piece.is(")"));
            let takes_commas = invoked.is_variadic && arguments.len() + 1 >= parameters.len();
            match (&*piece.text, depth) {
                (")", 0) => break,
                ("(", 1) => {}
                (",", 1) if !takes_commas => arguments.push(std::mem::take(&mut current)),
                _ => current.push(piece),
            }
        }
        arguments.push(current);
        arguments.resize(parameters.len(), Vec::new());
        arguments
    }

    /// Puts the arguments into `body`, which is all or part of the macro's, and applies `#` and `##`.
    fn substitute(&mut self, invoked: &Macro, mut body: &[Piece], arguments: &[Vec<Piece>]) -> Result<Vec<Piece>> {
        let position = |piece: &Piece| invoked.parameters.iter().flatten().position(|name| *name == piece.text);
        let is_paste = |rest: &[Piece]| matches!(rest, [one, two, ..] if one.is("#") && two.is("#"));
        let (mut output, mut pastes, mut left_is_empty) = (Vec::<Piece>::new(), false, true);
        while let Some(first) = body.first() {
            if is_paste(body) {
                (body, pastes) = (&body[2..], true);
                continue;
            }
            let (length, mut operand) = match (position(first), body.get(1).and_then(position)) {
                (_, Some(index)) if first.is("#") => {
                    (2, vec![first.respelled(&format!("{:?}", spell(&arguments[index])))])
                }
                (Some(index), _) if pastes || is_paste(&body[1..]) => (1, arguments[index].clone()),
                (Some(index), _) => (1, self.expand_argument(&arguments[index])?),
                _ if first.is("__VA_OPT__") && invoked.is_variadic => {
                    let length = past_parentheses(body);
                    let is_wanted = arguments.last().is_some_and(|rest| !rest.is_empty());
                    let optional = body.get(2..length - 1).filter(|_| is_wanted).unwrap_or_default();
                    (length, self.substitute(invoked, optional, arguments)?)
                }
                _ => (1, vec![first.clone()]),
            };
            body = &body[length..];
            operand.iter_mut().take(1).for_each(|piece| piece.follows_space = first.follows_space);
            let is_empty = operand.is_empty();
            match output.last_mut().filter(|_| pastes && !left_is_empty) {
                // In GNU C, `, ## __VA_ARGS__` loses its comma if there are no arguments.
                Some(left) if left.is(",") => _ = output.pop_if(|_| is_empty),
                Some(left) if !is_empty => {
                    (left.text, left.is_frozen) = (format!("{}{}", left.text, operand.remove(0).text).into(), false);
                }
                _ => {}
            }
            left_is_empty = is_empty && (left_is_empty || !pastes);
            pastes = false;
            output.extend(operand);
        }
        Ok(output)
    }

    fn expand_argument(&mut self, argument: &[Piece]) -> Result<Vec<Piece>> {
        if self.argument_depth == MAX_ARGUMENT_DEPTH {
            return Err(SourceError(format!("macro arguments nest more than {MAX_ARGUMENT_DEPTH} deep")));
        }
        self.argument_depth += 1;
        let expanded = self.expand(argument.to_vec());
        self.argument_depth -= 1;
        expanded
    }
}

fn opens_arguments(stack: &[Next]) -> bool {
    matches!(stack.iter().rfind(|next| !matches!(next, Next::End)), Some(Next::Piece(piece)) if piece.is("("))
}

/// The length of a name together with the parenthesised group after it.
fn past_parentheses(pieces: &[Piece]) -> usize {
    let mut depth = 0;
    let close = pieces.iter().skip(1).position(|piece| {
        depth += i32::from(piece.is("(")) - i32::from(piece.is(")"));
        depth <= 0
    });
    close.map_or(pieces.len(), |close| close + 2)
}
