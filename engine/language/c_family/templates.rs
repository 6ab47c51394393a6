//! Guesses the arguments of a function template, for a draft.

use super::syntax::{Item, Tree};
use crate::language::lexer::Token;

/// The items between the `<` at `open` and its `>`, and the index after that.
fn angled<'t, 'a>(tokens: &'t [Token<'a>], open: usize) -> (Vec<&'t [Token<'a>]>, usize) {
    let (mut items, mut start, mut depth) = (Vec::new(), open + 1, 0);
    for at in open..tokens.len() {
        match tokens[at].text {
            "<" | "(" => depth += 1,
            ">" | ")" => depth -= 1,
            ";" => break,
            _ => {}
        }
        if depth == 0 || depth == 1 && tokens[at].text == "," {
            items.push(&tokens[start..at]);
            start = at + 1;
        }
        if depth == 0 {
            break;
        }
    }
    (items, start)
}

/// Also returns where the rest of the function's head starts. A type is the trial's, and a value is the first that the
/// file itself gives it.
pub fn guesses(tree: &Tree, item: &Item) -> (Vec<(String, String)>, usize) {
    let (tokens, name) = (&tree.tokens, item.names[0]);
    let Some(keyword) = (item.tokens.start..name).find(|&at| tokens[at].text == "template") else {
        return (Vec::new(), item.tokens.start);
    };
    let (parameters, head) = angled(tokens, keyword + 1);
    let is_use = |&at: &usize| tokens[at].text == tokens[name].text && tokens[at + 1].text == "<";
    let uses = Vec::from_iter((0..tokens.len() - 1).filter(is_use).map(|at| angled(tokens, at + 1).0));
    // A constant stands for its value, as in `constexpr int BM = 128;`.
    let literal = |word: &Token| {
        let is_literal = |token: &Token| token.integer().is_some() || ["true", "false"].contains(&token.text);
        let assigned = || {
            tokens
                .windows(4)
                .find(|it| [it[0].text, it[1].text, it[3].text] == [word.text, "=", ";"] && is_literal(&it[2]))
        };
        if is_literal(word) { Some(word.text.to_owned()) } else { assigned().map(|it| it[2].text.to_owned()) }
    };
    let guess = |(position, declaration): (usize, &&[Token])| {
        let own = declaration
            .last()
            .filter(|last| last.is_word() && declaration.iter().all(|it| it.text != "=" && it.text != "."))?;
        let used = || {
            uses.iter().find_map(|arguments| if let [only] = arguments.get(position)? { literal(only) } else { None })
        };
        let lower = own.text.to_lowercase();
        let value = match declaration[0].text {
            "class" | "typename" if lower.contains("ind") || lower.contains("idx") => "int".into(),
            "class" | "typename" => "{T}".into(),
            _ if declaration.iter().any(|token| token.text == "bool") => used().unwrap_or("false".into()),
            _ => used().unwrap_or(if lower.contains("block") || lower.contains("thread") { "256" } else { "1" }.into()),
        };
        Some((own.text.to_owned(), value))
    };
    (parameters.iter().enumerate().map_while(guess).collect(), head)
}
