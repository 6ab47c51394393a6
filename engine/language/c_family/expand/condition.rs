//! Evaluates constant integer expressions, such as that of an `#if`.

use crate::language::lexer::{integer, is_word};

/// From the lowest precedence to the highest.
const BINARY: [&[&str]; 10] = [
    &["||"],
    &["&&"],
    &["|"],
    &["^"],
    &["&"],
    &["==", "!="],
    &["<=", ">=", "<", ">"],
    &["<<", ">>"],
    &["+", "-"],
    &["*", "/", "%"],
];
/// Bounds the recursion.
const MAX_TOKENS: usize = 1000;

/// Whether an `#if` holds once its macros are expanded. A name that remains is 0, and so is a query about one.
pub fn holds(mut tokens: &[&str]) -> bool {
    let mut numbers = Vec::new();
    while let Some(&first) = tokens.first() {
        let is_name = is_word(first) && first != "true";
        let length = match tokens.get(1) {
            Some(&"(") if is_name => tokens.iter().position(|&token| token == ")").map_or(1, |close| close + 1),
            Some(_) if first == "defined" => 2,
            _ => 1,
        };
        numbers.push(if is_name { "0" } else { first });
        tokens = &tokens[length..];
    }
    evaluate(&numbers).is_some_and(|value| value != 0)
}

/// `None` unless the tokens are an expression of integer literals.
pub fn evaluate(tokens: &[&str]) -> Option<i64> {
    let mut parser = Parser(Some(tokens).filter(|tokens| tokens.len() <= MAX_TOKENS)?);
    parser.conditional().filter(|_| parser.0.is_empty())
}

/// Holds the tokens that are left.
struct Parser<'a>(&'a [&'a str]);

impl Parser<'_> {
    fn take(&mut self, token: &str) -> Option<()> {
        self.0 = self.0.split_first().filter(|(first, _)| **first == token)?.1;
        Some(())
    }

    fn conditional(&mut self) -> Option<i64> {
        let condition = self.binary(0)?;
        if self.take("?").is_none() {
            return Some(condition);
        }
        let (if_true, (), if_false) = (self.conditional()?, self.take(":")?, self.conditional()?);
        Some(if condition != 0 { if_true } else { if_false })
    }

    /// The next operator and its precedence. The lexer gives each of its characters as a token.
    fn operator(&self) -> Option<(&'static str, usize)> {
        let ahead = self.0[..self.0.len().min(2)].concat();
        let all = BINARY.iter().enumerate().flat_map(|(level, row)| row.iter().map(move |&text| (text, level)));
        all.filter(|(text, _)| ahead.starts_with(text)).max_by_key(|(text, _)| text.len())
    }

    fn binary(&mut self, lowest: usize) -> Option<i64> {
        let mut left = self.unary()?;
        while let Some((operator, level)) = self.operator().filter(|&(_, level)| level >= lowest) {
            self.0 = self.0.get(operator.len()..)?;
            let right = self.binary(level + 1)?;
            left = match operator {
                "||" => (left != 0 || right != 0).into(),
                "&&" => (left != 0 && right != 0).into(),
                "|" => left | right,
                "^" => left ^ right,
                "&" => left & right,
                "==" => (left == right).into(),
                "!=" => (left != right).into(),
                "<=" => (left <= right).into(),
                ">=" => (left >= right).into(),
                "<" => (left < right).into(),
                ">" => (left > right).into(),
                "<<" => left.wrapping_shl(right as u32),
                ">>" => left.wrapping_shr(right as u32),
                "+" => left.wrapping_add(right),
                "-" => left.wrapping_sub(right),
                "*" => left.wrapping_mul(right),
                // Valid code divides by zero only where `&&` or `?:` ignores the result.
                "/" => left.checked_div(right).unwrap_or(0),
                _ => left.checked_rem(right).unwrap_or(0),
            };
        }
        Some(left)
    }

    fn unary(&mut self) -> Option<i64> {
        match *self.0.split_off_first()? {
            "(" => self.conditional().filter(|_| self.take(")").is_some()),
            "!" => Some((self.unary()? == 0).into()),
            "~" => Some(!self.unary()?),
            "-" => Some(self.unary()?.wrapping_neg()),
            "+" => self.unary(),
            "true" => Some(1),
            "false" => Some(0),
            text => match text.as_bytes() {
                [b'\'', character, b'\''] => Some((*character).into()),
                [b'0', b'0'..=b'7', ..] => i64::from_str_radix(text.trim_end_matches(['u', 'U', 'l', 'L']), 8).ok(),
                _ => integer(text).map(|value| value as i64),
            },
        }
    }
}
