//! Writes the command that runs a trial again: `kernspec test` or `cargo test`, whichever the user ran.

use clap::ValueEnum;

use super::definition::Trial;
use super::options::{Front, Options};
use crate::plan::Depth;

/// With `case`, the command runs only that case.
pub fn command(trial: &Trial, options: &Options, case: Option<&str>, blesses: bool) -> String {
    let depth = options.depth.to_possible_value().filter(|_| case.is_none() && options.depth != Depth::Standard);
    let golden = options.golden.as_ref().filter(|_| blesses);
    // An empty value is a switch.
    let settings = [
        (
            "backend",
            (options.front == Front::CommandLine || !options.backends.is_empty()).then(|| trial.backend.clone()),
        ),
        ("seed", (options.seed != 0).then(|| options.seed.to_string())),
        ("depth", depth.map(|depth| depth.get_name().into())),
        (
            "timeout",
            (options.timeout != Options::default().timeout && !blesses)
                .then(|| options.timeout.as_secs_f64().to_string()),
        ),
        ("sanitize", options.sanitize.then(String::new)),
        ("huge", (options.huge && case.is_none() && !blesses).then(String::new)),
        ("golden", golden.map(|folder| folder.display().to_string())),
        ("bless", blesses.then(String::new)),
        ("case", case.map(Into::into)),
    ];
    let settings = settings.into_iter().filter_map(|(name, value)| Some((name, value?)));
    let words: Vec<String> = match &options.front {
        Front::Harness(test) => {
            let variables = settings.map(|(name, value)| {
                format!("KERNSPEC_{}={}", name.to_uppercase(), quote(if value.is_empty() { "1" } else { &value }))
            });
            variables.chain([format!("cargo test --test {} -- --exact {}", quote(test), quote(&trial.name))]).collect()
        }
        Front::CommandLine => {
            let (spec, path) = (&trial.spec, trial.spec.location.path.as_ref());
            let mut words = vec![format!(
                "kernspec test {}",
                path.map_or("--builtin".into(), |path| quote(&path.to_string_lossy()))
            )];
            let has_siblings = spec.dtypes.len() > 1 || spec.kernels.iter().any(|kernel| kernel.name.is_some());
            if path.is_none() || has_siblings {
                // A spec's name depends on the path that it is reached by, and the rest of a trial's does not.
                words.push(format!(
                    "--filter {}",
                    quote(if path.is_none() { &trial.name } else { &trial.name[spec.name().len()..] })
                ));
            }
            words.extend(settings.map(|(name, value)| {
                if value.is_empty() { format!("--{name}") } else { format!("--{name} {}", quote(&value)) }
            }));
            words
        }
    };
    words.join(" ")
}

fn quote(word: &str) -> String {
    // shlex would also quote the commas and equals signs of a case id, which no shell minds.
    if word.chars().all(|letter| letter.is_ascii_alphanumeric() || "_-+=,.:/".contains(letter)) {
        return word.into();
    }
    shlex::try_quote(word).map_or(word.into(), Into::into)
}
