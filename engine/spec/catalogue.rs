//! The specs and kernels that are embedded in the binary.

use std::sync::LazyLock;

use indexmap::IndexMap;
use kernspec_oracles::error::Result;
use serde::Deserialize;

use super::Location;
use super::file::{File, Word};

const SPECS: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/catalogue.rs"));

/// The name and text of each spec and kernel of `kernspec checks`.
pub const SELF_CHECKS: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/checks.rs"));

#[derive(Deserialize)]
struct Index {
    required: IndexMap<String, String>,
    aliases: IndexMap<String, String>,
    short: IndexMap<String, String>,
    domains: IndexMap<String, String>,
}

static INDEX: LazyLock<Index> = LazyLock::new(|| toml::from_str(include_str!("index.toml")).expect("the index parses"));

pub fn location(name: &str) -> Location {
    // Not `golden`, where the user's own spec of the same name may keep its golden.
    Location { name: name.into(), path: None, golden_folder: "golden-builtin".into() }
}

pub fn locations() -> Vec<Location> {
    SPECS.iter().map(|(name, _)| location(name)).collect()
}

/// An operation's id is its spec's name with dots.
pub fn id(name: &str) -> String {
    name.replace('/', ".")
}

/// The operation that `id` is another name for.
pub fn aliased(id: &str) -> Option<&'static str> {
    INDEX.aliases.get(id).map(String::as_str)
}

/// The id of the operation that `id` stands for. Any other text stands for itself.
pub fn canonical(id: &str) -> &str {
    aliased(id).or(INDEX.short.get(id).map(String::as_str)).unwrap_or(id)
}

pub fn aliases_of(id: &str) -> impl Iterator<Item = &'static String> {
    INDEX.aliases.iter().chain(&INDEX.short).filter(move |(_, operation)| *operation == id).map(|(alias, _)| alias)
}

/// Every id and alias, and whether it is required.
pub fn listed() -> Vec<(String, bool)> {
    let required =
        INDEX.required.iter().flat_map(|(family, names)| names.split(' ').map(move |name| format!("{family}.{name}")));
    let mut listed: IndexMap<String, bool> =
        required.chain(INDEX.aliases.keys().cloned()).map(|id| (id, true)).collect();
    SPECS.iter().for_each(|(name, _)| _ = listed.entry(id(name)).or_insert(false));
    listed.into_iter().collect()
}

/// `None` for an id that is not the catalogue's.
pub fn domain(operation: &str) -> Option<&'static str> {
    SPECS.iter().find(|(name, _)| id(name) == operation)?;
    let starts = INDEX.domains.iter().flat_map(|(domain, starts)| starts.split(' ').map(move |start| (domain, start)));
    starts
        .filter(|(_, start)| operation.starts_with(start))
        .max_by_key(|(_, start)| start.len())
        .map(|(domain, _)| domain.as_str())
}

/// The name of the spec of an operation.
pub fn find(operation: &Word) -> Result<&'static str> {
    let ids: Vec<String> = SPECS.iter().map(|(name, _)| id(name)).collect();
    let named = ids
        .iter()
        .zip(SPECS)
        .flat_map(|(id, (name, _))| aliases_of(id).map(|alias| &alias[..]).chain([id.as_str()]).map(|id| (id, *name)));
    let found = operation.choose("operation", named);
    let last_part = operation.text.rsplit(['.', '/']).next().unwrap_or_default().to_lowercase();
    found.map_err(|error| match ids.iter().find(|id| id.to_lowercase().ends_with(&format!(".{last_part}"))) {
        Some(id) => error.help(format!("did you mean `{id}`?")),
        None => error,
    })
}

pub(super) fn file(name: &str, number: usize) -> Option<File> {
    let (_, text) = SPECS.iter().find(|(known, _)| *known == name)?;
    Some(File { number, path: format!("builtin:specs/{name}.toml"), text: (*text).into() })
}

/// The text of a kernel that a catalogue spec reaches as `../../kernels/…`.
pub(super) fn source(relative: &str) -> Option<&'static str> {
    text(embedded_path(relative))
}

pub fn embedded_path(relative: &str) -> &str {
    relative.trim_start_matches("../")
}

/// An embedded file, by its path in the repository.
pub fn text(path: &str) -> Option<&'static str> {
    let (files, name) = match path.split_once('/')? {
        ("specs", inside) => (SPECS, inside.strip_suffix(".toml")?),
        ("kernels", inside) => (kernspec_kernels::SOURCES, inside),
        _ => return None,
    };
    files.iter().find(|(known, _)| *known == name).map(|(_, text)| *text)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn there_are_103_required_operations_and_16_aliases_and_each_has_a_spec() {
        let required: Vec<String> =
            listed().into_iter().filter(|(_, is_required)| *is_required).map(|(id, _)| id).collect();
        assert_eq!((required.len(), required.iter().filter_map(|id| aliased(id)).count()), (119, 16));
        for id in required.iter().chain(INDEX.short.keys()) {
            let name = find(&Word { text: id.clone(), span: Default::default() }).unwrap_or_else(|_| panic!("{id}"));
            assert_eq!(super::id(name), canonical(id));
        }
    }

    #[test]
    fn every_operation_is_in_one_of_30_domains_and_none_is_empty() {
        let domains: BTreeSet<_> = SPECS.iter().map(|(name, _)| domain(&id(name)).expect(name)).collect();
        assert_eq!((domains.len(), INDEX.domains.len()), (30, 30));
        assert_eq!(["math.exp", "math.matmul", "mine.exp"].map(domain), [Some("math"), Some("matmul"), None]);
    }
}
