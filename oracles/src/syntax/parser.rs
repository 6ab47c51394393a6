//! Parses a formula by precedence climbing, with Python's operator precedence.

use super::lexer::{Token, tokens};
use super::{Argument, Expr, Form};
use crate::dtype::Scalar;
use crate::error::{Error, Result, Span};

const MAX_BYTES: usize = 16 * 1024;
const MAX_NESTING: usize = 100;
const MAX_PARTS: usize = 8 * 1024;

const NOT: u8 = 3;
const COMPARISON: u8 = 4;
const SIGN: u8 = 11;

fn precedence(operator: &str) -> Option<u8> {
    Some(match operator {
        "or" => 1,
        "and" => 2,
        "<" | "<=" | ">" | ">=" | "==" | "!=" => COMPARISON,
        "|" => 5,
        "^" => 6,
        "&" => 7,
        "<<" | ">>" => 8,
        "+" | "-" => 9,
        "*" | "/" | "//" | "%" | "@" => 10,
        "**" => 12,
        _ => return None,
    })
}

/// Parses `text`, whose span in its file is `origin`.
pub fn parse(text: &str, origin: Span) -> Result<Expr> {
    if text.len() > MAX_BYTES {
        return Err(origin.error(format!("a formula may have {MAX_BYTES} bytes")).help("name its parts under [let]"));
    }
    let mut parser = Parser { tokens: tokens(text, origin)?, at: 0, nesting: 0 };
    let expr = parser.expression(0)?;
    if *parser.peek() == Token::End { Ok(expr) } else { Err(parser.expected("an operator")) }
}

struct Parser<'a> {
    tokens: Vec<(Token<'a>, Span)>,
    at: usize,
    nesting: usize,
}

fn too_deep(span: Span) -> Error {
    span.error(format!("a formula may nest {MAX_NESTING} deep")).help("name its parts under [let]")
}

fn node(form: Form, span: Span) -> Result<Expr> {
    let expr = Expr { form, span };
    if expr.depth() > MAX_NESTING { Err(too_deep(span)) } else { Ok(expr) }
}

fn infix(operator: &'static str, left: Expr, right: Expr) -> Result<Expr> {
    let span = left.span.to(right.span);
    node(Form::Infix(operator, Box::new(left), Box::new(right)), span)
}

impl<'a> Parser<'a> {
    fn peek(&self) -> &Token<'a> {
        &self.tokens[self.at].0
    }

    fn span(&self) -> Span {
        self.tokens[self.at].1
    }

    fn since(&self, start: Span) -> Span {
        start.to(self.tokens[self.at - 1].1)
    }

    fn eat(&mut self, symbol: &'static str) -> bool {
        let found = *self.peek() == Token::Symbol(symbol);
        self.at += usize::from(found);
        found
    }

    fn expected(&self, what: &str) -> Error {
        let error = self.span().error(format!("expected {what}"));
        match self.peek() {
            Token::Symbol(".") => self.dotted(),
            Token::Symbol("=") => error.help("compare with `==`"),
            Token::Symbol("&&" | "||") => error.help("write `and` or `or`"),
            Token::Name("if") => error.help("write `where(condition, a, b)`"),
            Token::End => error.help("the formula ends too early"),
            _ => error,
        }
    }

    /// The error for a `.` as the next token, as in `np.exp(x)` or `x.T`. Its help gives the formula's spelling.
    fn dotted(&self) -> Error {
        const MODULES: [&str; 9] = ["np", "numpy", "torch", "F", "math", "jnp", "jax", "scipy", "tl"];
        let names = self.tokens[self.at..].chunks_exact(2).map_while(|pair| match (&pair[0].0, &pair[1].0) {
            (Token::Symbol("."), Token::Name(name)) => Some(*name),
            _ => None,
        });
        let (owner, name) = (&self.tokens[self.at.saturating_sub(1)].0, names.last().unwrap_or("exp"));
        let owner = if let Token::Name(owner) = owner { owner } else { "x" };
        let help = match name {
            _ if MODULES.contains(&owner) => format!("leave out the module, and write `{name}`"),
            "T" => format!("write `transpose({owner})`"),
            "shape" => "use the dim's name".into(),
            "astype" | "to" | "float" | "half" => format!("call the dtype, as in `f32({owner})`"),
            _ => format!("write `{name}({owner})`, with any other arguments after it"),
        };
        self.span().error("formulas have no modules or methods").help(help)
    }

    /// An expression whose operators all bind at least as tightly as `least`.
    fn expression(&mut self, least: u8) -> Result<Expr> {
        self.nesting += 1;
        if self.nesting > MAX_NESTING {
            return Err(too_deep(self.span()));
        }
        let mut left = self.prefixed()?;
        let mut compared: Option<Expr> = None;
        while let Token::Symbol(operator) = *self.peek()
            && let Some(level) = precedence(operator).filter(|level| *level >= least)
        {
            self.at += 1;
            let right = self.expression(if operator == "**" { SIGN } else { level + 1 })?;
            let middle = std::mem::replace(&mut compared, (level == COMPARISON).then(|| right.clone()));
            left = match middle.filter(|_| level == COMPARISON) {
                Some(middle) => chain(left, infix(operator, middle, right)?)?,
                None => infix(operator, left, right)?,
            };
        }
        self.nesting -= 1;
        Ok(left)
    }

    fn prefixed(&mut self) -> Result<Expr> {
        let start = self.span();
        if let Token::Symbol(operator @ ("-" | "+" | "~" | "not")) = *self.peek() {
            self.at += 1;
            let operand = self.expression(if operator == "not" { NOT } else { SIGN })?;
            return node(Form::Prefix(operator, Box::new(operand)), self.since(start));
        }
        let mut expr = self.atom()?;
        while self.eat("[") {
            let indices = self.list("]", Self::index)?;
            expr = node(Form::Index(Box::new(expr), indices), self.since(start))?;
        }
        Ok(expr)
    }

    fn atom(&mut self) -> Result<Expr> {
        let (token, start) = self.tokens[self.at].clone();
        self.at += 1;
        let form = match token {
            Token::Number(number) => Form::Number(number),
            Token::Unsigned(bits) => {
                let argument = Argument { keyword: None, value: Expr::number(Scalar::Int(bits), start) };
                Form::Call { function: "u64".into(), name_span: start, arguments: vec![argument] }
            }
            Token::Imaginary(size) => {
                let part = |value| Argument { keyword: None, value: Expr::number(Scalar::Float(value), start) };
                Form::Call { function: "complex".into(), name_span: start, arguments: vec![part(0.0), part(size)] }
            }
            Token::Text(text) => Form::Text(text.into()),
            Token::Name(name) if self.eat("(") => {
                Form::Call { function: name.into(), name_span: start, arguments: self.list(")", Self::argument)? }
            }
            Token::Name("True" | "true") => Form::Number(Scalar::Bool(true)),
            Token::Name("False" | "false") => Form::Number(Scalar::Bool(false)),
            Token::Name("None") => Form::None,
            Token::Name(name) => Form::Name(name.into()),
            Token::Symbol("...") => Form::Ellipsis,
            Token::Symbol("[") => Form::List(self.list("]", |parser| parser.expression(0))?),
            Token::Symbol("(") => {
                let mut items = self.list(")", |parser| parser.expression(0))?;
                let is_tuple = items.len() != 1 || self.tokens[self.at - 2].0 == Token::Symbol(",");
                if is_tuple { Form::List(items) } else { items.remove(0).form }
            }
            _ => {
                self.at -= 1;
                return Err(self.expected("a value"));
            }
        };
        node(form, self.since(start))
    }

    fn list<T>(&mut self, close: &'static str, item: fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = Vec::new();
        while !self.eat(close) {
            items.push(item(self)?);
            if !self.eat(",") && *self.peek() != Token::Symbol(close) {
                return Err(self.expected(&format!("`,` or `{close}`")));
            }
        }
        Ok(items)
    }

    fn argument(&mut self) -> Result<Argument> {
        let mut keyword = None;
        if let Token::Name(name) = *self.peek()
            && self.tokens[self.at + 1].0 == Token::Symbol("=")
        {
            keyword = Some((name.into(), self.span()));
            self.at += 2;
        }
        Ok(Argument { keyword, value: self.expression(0)? })
    }

    fn index(&mut self) -> Result<Expr> {
        let start = self.span();
        let absent = || Expr { form: Form::None, span: start };
        let part = |parser: &mut Self| match parser.peek() {
            Token::Symbol(":" | "," | "]") => Ok(absent()),
            _ => parser.expression(0),
        };
        let first = if *self.peek() == Token::Symbol(":") { absent() } else { self.expression(0)? };
        if !self.eat(":") {
            return Ok(first);
        }
        let stop = part(self)?;
        let step = if self.eat(":") { part(self)? } else { absent() };
        node(Form::Slice(Box::new([first, stop, step])), self.since(start))
    }
}

/// Joins a chained comparison: `a < b < c` is `a < b and b < c`. That copies `b`, so nested chains grow exponentially
/// and need a size limit.
fn chain(first: Expr, second: Expr) -> Result<Expr> {
    let both = infix("and", first, second)?;
    let mut parts = 0;
    both.walk(&mut |_| parts += 1);
    if parts > MAX_PARTS { Err(too_deep(both.span)) } else { Ok(both) }
}
