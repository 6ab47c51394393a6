//! The syntax tree of the formula language, which is a subset of Python's expressions.

mod lexer;
mod parser;

pub use parser::parse;

use crate::dtype::Scalar;
use crate::error::Span;

#[derive(Clone, Debug)]
pub struct Expr {
    pub form: Form,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub enum Form {
    Number(Scalar),
    Text(String),
    None,
    Ellipsis,
    Name(String),
    List(Vec<Expr>),
    /// `-`, `+`, `~` or `not`.
    Prefix(&'static str, Box<Expr>),
    Infix(&'static str, Box<Expr>, Box<Expr>),
    Call {
        function: String,
        name_span: Span,
        arguments: Vec<Argument>,
    },
    Index(Box<Expr>, Vec<Expr>),
    /// `start:stop:step`, inside an index only. An absent part is `None`.
    Slice(Box<[Expr; 3]>),
}

#[derive(Clone, Debug)]
pub struct Argument {
    pub keyword: Option<(String, Span)>,
    pub value: Expr,
}

impl Expr {
    pub fn number(value: Scalar, span: Span) -> Expr {
        Expr { form: Form::Number(value), span }
    }

    pub fn as_name(&self) -> Option<&str> {
        if let Form::Name(name) = &self.form { Some(name) } else { None }
    }

    fn children(&self) -> Vec<&Expr> {
        match &self.form {
            Form::List(items) => items.iter().collect(),
            Form::Prefix(_, operand) => vec![operand],
            Form::Infix(_, left, right) => vec![left, right],
            Form::Call { arguments, .. } => arguments.iter().map(|argument| &argument.value).collect(),
            Form::Index(base, indices) => std::iter::once(&**base).chain(indices).collect(),
            Form::Slice(parts) => parts.iter().collect(),
            _ => Vec::new(),
        }
    }

    /// Visits this expression and then each subexpression.
    pub fn walk<'a>(&'a self, visit: &mut impl FnMut(&'a Expr)) {
        visit(self);
        self.children().into_iter().for_each(|child| child.walk(visit));
    }

    fn depth(&self) -> usize {
        1 + self.children().into_iter().map(Expr::depth).max().unwrap_or(0)
    }
}

/// A canonical form, fully parenthesised, so that equal text means equal meaning. Goldens hash this text.
impl std::fmt::Display for Expr {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let join = |items: &[Expr], separator| items.iter().map(Expr::to_string).collect::<Vec<_>>().join(separator);
        match &self.form {
            Form::Number(number) => write!(f, "{number}"),
            Form::Text(text) => write!(f, "{text:?}"),
            Form::None => write!(f, "None"),
            Form::Ellipsis => write!(f, "..."),
            Form::Name(name) => write!(f, "{name}"),
            Form::List(items) => write!(f, "[{}]", join(items, ", ")),
            Form::Prefix("not", operand) => write!(f, "(not {operand})"),
            Form::Prefix(operator, operand) => write!(f, "({operator}{operand})"),
            Form::Infix(operator, left, right) => write!(f, "({left} {operator} {right})"),
            Form::Call { function, arguments, .. } => {
                let show = |argument: &Argument| match &argument.keyword {
                    Some((keyword, _)) => format!("{keyword}={}", argument.value),
                    None => argument.value.to_string(),
                };
                write!(f, "{function}({})", arguments.iter().map(show).collect::<Vec<_>>().join(", "))
            }
            Form::Index(base, indices) => write!(f, "{base}[{}]", join(indices, ", ")),
            Form::Slice(parts) => write!(f, "{}", join(&parts[..], ":")),
        }
    }
}
