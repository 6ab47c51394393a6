//! Lists what a spec for a CUDA file could name: its launchers and its kernels, each with a guess at what it takes.
//!
//! This only drafts a spec. The compiler then gives the true types.

use std::collections::HashMap;

use super::CUDA;
use crate::language::c_family::declarations::{self, Types};
use crate::language::c_family::expand::Expanded;
use crate::language::c_family::syntax::{Item, Tree};
use crate::language::c_family::templates;
use crate::language::candidate::{Candidate, Returned, names_arguments};
use crate::language::lexer::{Token, past_group, split_at_commas};
use crate::language::{Parameter, ParameterType, Place, Signature};

/// A struct that holds itself, or a long chain of them, is not followed further.
const DEEPEST_STRUCT: usize = 4;

/// Launchers first. Those of headers are listed only if the source itself has none of either kind. A host function that
/// is `wanted` counts as a launcher, since it may call one in another file.
pub fn candidates(expanded: &Expanded, wanted: Option<&str>) -> Vec<Candidate> {
    let tree = Tree::parse(CUDA, &expanded.text);
    let (items, mut types) = (tree.items(), Types::new(CUDA));
    let words = |item: &Item| &tree.tokens[item.tokens.clone()];
    let head_has = |item: &Item, word: &str| {
        item.function
            .as_ref()
            .is_some_and(|parts| tree.tokens[item.tokens.start..parts.body].iter().any(|it| it.text == word))
    };
    let name_of = |item: &Item| item.names.first().map_or("", |&name| tree.tokens[name].text);
    items
        .iter()
        .filter(|item| item.function.is_none())
        .for_each(|item| types.learn(words(item).split_last().map_or(&[], |it| it.1)));

    // A host function launches if it names a kernel, a library's device-wide algorithm, or a function that launches.
    let hosts = Vec::from_iter(
        items
            .iter()
            .filter(|item| item.function.is_some() && !head_has(item, "__global__") && !head_has(item, "__device__")),
    );
    let mut launching = Vec::from_iter(items.iter().filter(|item| head_has(item, "__global__")).map(name_of));
    let references = Vec::from_iter(
        hosts.iter().map(|item| Vec::from_iter(tree.references(item).map(|index| tree.tokens[index].text))),
    );
    let mut launchers = Vec::new();
    while let Some(next) = (0..hosts.len()).find(|at| {
        let launches = |word: &&str| {
            launching.contains(word)
                || *word == "thrust"
                || word.starts_with("Device") && references[*at].contains(&"cub")
        };
        !launchers.contains(at) && references[*at].iter().any(launches)
    }) {
        launchers.push(next);
        launching.push(name_of(hosts[next]));
    }
    let is_wanted = |item: &Item| wanted.is_some_and(|name| name.rsplit("::").next() == Some(name_of(item)));
    launchers.extend((0..hosts.len()).filter(|&at| is_wanted(hosts[at])));
    launchers.sort_unstable();
    launchers.dedup();
    launchers.retain(|&at| name_of(hosts[at]) != "main" && name_of(hosts[at]).chars().any(char::is_lowercase));

    let inner_pointers = |outer: &Item| {
        let (mut called, mut pointers) = (Vec::from_iter(tree.references(outer)), HashMap::new());
        let mut unvisited =
            Vec::from_iter(items.iter().filter(|item| item.function.is_some() && launching.contains(&name_of(item))));
        while let Some(word) = called.pop() {
            for item in unvisited.extract_if(.., |item| name_of(item) == tree.tokens[word].text) {
                called.extend(tree.references(item));
                let function = declarations::function(CUDA, &types, &tree, item);
                let parameters = function.and_then(|function| function.signature.parameters).unwrap_or_default();
                let own = Vec::from_iter(parameters.into_iter().filter_map(|parameter| match parameter.takes {
                    ParameterType::Buffer { writable, .. } => Some((parameter.name, writable)),
                    _ => None,
                }));
                // A function with no `const` at all tells nothing.
                if own.iter().any(|(_, writable)| !writable) {
                    own.into_iter().for_each(|(name, writable)| *pointers.entry(name).or_default() |= writable);
                }
            }
        }
        pointers
    };
    let structs = struct_bodies(&tree.tokens);
    let candidate = |item: &Item, is_launcher: bool| {
        let (function, parts) = (declarations::function(CUDA, &types, &tree, item)?, item.function.as_ref()?);
        let declared = split_at_commas(&tree.tokens[parts.parameters.clone()]).into_iter();
        let mut values = Vec::new();
        for (position, declaration) in
            declared.filter(|it| !matches!(it, [] | [Token { text: "void", .. }])).enumerate()
        {
            flatten(&types, &structs, declaration, Place::of_parameter(position), &mut values);
        }
        let (places, parameters): (Vec<Place>, Vec<Parameter>) = values.into_iter().unzip();
        let takes_data =
            parameters.iter().any(|it| matches!(it.takes, ParameterType::Buffer { .. } | ParameterType::Tensor));
        let is_caller = |&at: &usize| references[at].contains(&name_of(item)) && hosts[at].tokens != item.tokens;
        let (template, head) = templates::guesses(&tree, item);
        let has_tensors = parameters.iter().any(|it| it.takes == ParameterType::Tensor);
        let candidate = Candidate {
            signature: Signature { parameters: Some(parameters), ..function.signature },
            places,
            is_launcher,
            is_called: launchers.iter().any(is_caller),
            inner_pointers: if has_tensors { inner_pointers(item) } else { HashMap::new() },
            template,
            unsupported_type: None,
            result: returned(
                &types,
                &tree.tokens[head..parts.full_name.start],
                &tree.tokens[parts.body..item.tokens.end],
            ),
        };
        let is_in_source = expanded.origin(tree.tokens[item.names[0]].start).file == Expanded::SOURCE;
        (takes_data || !is_launcher || is_wanted(item)).then_some((is_in_source || is_wanted(item), candidate))
    };
    let kernels = items.iter().filter(|item| head_has(item, "__global__")).filter_map(|item| candidate(item, false));
    let mut found = Vec::from_iter(launchers.iter().filter_map(|&at| candidate(hosts[at], true)).chain(kernels));
    let has_own = found.iter().any(|(is_in_source, _)| *is_in_source);
    found.retain(|(is_in_source, _)| *is_in_source || !has_own);
    found.into_iter().map(|(_, candidate)| candidate).collect()
}

/// The tokens between the braces of each struct that has only public members, by its name.
fn struct_bodies<'t, 'a>(tokens: &'t [Token<'a>]) -> HashMap<&'a str, &'t [Token<'a>]> {
    let body = |(at, _): (usize, &Token)| {
        let open = (at + 1..at + 3).find(|&open| tokens.get(open).is_some_and(|token| token.text == "{"))?;
        let end = past_group(tokens, open);
        // `typedef struct { … } Name;` has its name last.
        let name = if open == at + 2 { &tokens[at + 1] } else { tokens.get(end)? };
        let inside = tokens.get(open + 1..end.checked_sub(1)?)?;
        inside.iter().all(|token| !["(", "private"].contains(&token.text)).then_some((name.text, inside))
    };
    tokens.iter().enumerate().filter(|(_, token)| token.text == "struct").filter_map(body).collect()
}

fn flatten<'a>(
    types: &Types<'a>,
    structs: &HashMap<&str, &[Token<'a>]>,
    declaration: &[Token<'a>],
    place: Place,
    values: &mut Vec<(Place, Parameter)>,
) {
    let parameter = types.parameter(declaration);
    let is_array = matches!(parameter.takes, ParameterType::Buffer { .. }) && !names_arguments(&parameter.name);
    let body = declaration.iter().find_map(|token| structs.get(token.text));
    let Some(body) = body.filter(|body| !body.is_empty() && !is_array && place.members.len() < DEEPEST_STRUCT) else {
        return values.push((place, parameter));
    };
    for statement in body
        .split(|token| token.text == ";")
        .filter(|it| it.first().is_some_and(|it| !["static", "using", "typedef"].contains(&it.text)))
    {
        let declarators = split_at_commas(statement);
        let first_name = types.parameter(declarators[0]).name;
        let base = Vec::from_iter(
            declarators[0].iter().copied().take_while(|token| token.text != "*" && token.text != first_name),
        );
        for (at, declarator) in declarators.iter().enumerate() {
            let whole = if at == 0 { declarator.to_vec() } else { [&base, *declarator].concat() };
            flatten(types, structs, &whole, place.member(types.parameter(&whole).name), values);
        }
    }
}

fn returned(types: &Types, head: &[Token], body: &[Token]) -> Option<Returned> {
    let count = |word: &str| head.iter().filter(|token| token.text == word).count();
    if count("vector") * count("Tensor") > 0 {
        let list = (1..body.len()).rfind(|&at| body[at - 1].text == "return" && body[at].text == "{");
        return Some(Returned::Tensors(
            list.map_or(1, |open| split_at_commas(&body[open + 1..past_group(body, open) - 1]).len()),
        ));
    }
    match (count("Tensor"), types.parameter(head).takes) {
        (1, _) if count("tuple") == 0 => Some(Returned::One(ParameterType::Tensor)),
        (0, takes @ ParameterType::Scalar { lanes: 1, .. }) => Some(Returned::One(takes)),
        (0, _) => None,
        (tensors, _) => Some(Returned::Tensors(tensors)),
    }
}
