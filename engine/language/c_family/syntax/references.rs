//! Finds which items a piece of code refers to, and so which items a kernel can reach.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use super::{Item, Tree, children};
use crate::language::c_family::expand::condition;

impl<'a> Tree<'a> {
    /// The names that an item takes from outside itself: its words, less members, parameters and local variables.
    pub fn references(&self, item: &Item) -> impl Iterator<Item = usize> {
        let mut locals: HashMap<&str, Vec<Range<usize>>> = HashMap::new();
        let mut pending = vec![(item.node, None::<Range<usize>>)];
        while let Some((node, mut scope)) = pending.pop() {
            match node.kind() {
                "compound_statement" | "for_statement" | "for_range_loop" | "field_declaration_list" => {
                    scope = Some(self.range(node));
                }
                // Parameters are visible in the body that follows them.
                "function_definition" | "lambda_expression" => scope = Some(self.range(node)),
                _ => {}
            }
            if let Some(scope) = &scope
                && (node.kind().ends_with("declaration") || node.kind() == "for_range_loop")
            {
                for name in self.declared_names(node) {
                    let start = if node.kind() == "field_declaration" { scope.start } else { name };
                    locals.entry(self.tokens[name].text).or_default().push(start..scope.end);
                }
            }
            pending.extend(children(node).into_iter().map(|child| (child, scope.clone())));
        }
        let before = |index: usize, count| index.checked_sub(count).map_or("", |index| self.tokens[index].text);
        item.tokens.clone().filter(move |&index| {
            let mut scopes = locals.get(self.tokens[index].text).into_iter().flatten();
            let is_local = before(index, 1) != "::" && scopes.any(|scope| scope.contains(&index));
            // A dot after a dot is part of an ellipsis.
            let is_member = before(index, 1) == "." && before(index, 2) != ".";
            self.tokens[index].is_word() && !is_local && !is_member && !item.names.contains(&index)
        })
    }

    /// The branches of an item that a constant condition rules out, as in `if (0)` or `1 ? a : b`.
    pub fn dead_branches(&self, item: &Item) -> Vec<Range<usize>> {
        let (mut dead, mut pending) = (Vec::new(), vec![item.node]);
        while let Some(node) = pending.pop() {
            if matches!(node.kind(), "if_statement" | "conditional_expression")
                && let Some(test) = node.child_by_field_name("condition")
                && let texts = Vec::from_iter(self.tokens[self.range(test)].iter().map(|token| token.text))
                && let Some(value) = condition::evaluate(&texts)
            {
                let branch = node.child_by_field_name(if value == 0 { "consequence" } else { "alternative" });
                dead.extend(branch.map(|branch| self.range(branch)));
            }
            pending.extend(children(node));
        }
        dead
    }

    /// Every name that `roots` lead to, themselves included. Each of `definitions` pairs a name with the tokens that
    /// its definition refers to. Overloads and namespaces are not told apart, so this may find too much.
    pub fn reachable(&self, mut roots: Vec<&'a str>, definitions: &[(&str, Vec<usize>)]) -> HashSet<&'a str> {
        let mut reached = HashSet::new();
        while let Some(name) = roots.pop() {
            if reached.insert(name) {
                let uses = definitions.iter().filter(|(defined, _)| *defined == name).flat_map(|(_, uses)| uses);
                roots.extend(uses.map(|&index| self.tokens[index].text));
            }
        }
        reached
    }

    /// The tokens that belong to none of `items`.
    pub fn outside<'t>(&self, items: impl IntoIterator<Item = &'t Item<'t>>) -> impl Iterator<Item = usize> {
        let mut is_inside = vec![false; self.tokens.len()];
        items.into_iter().for_each(|item| is_inside[item.tokens.clone()].fill(true));
        (0..is_inside.len()).filter(move |&index| !is_inside[index])
    }
}
