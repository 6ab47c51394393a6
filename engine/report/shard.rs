//! Sharding: splits a run's trials between machines, as `--shard 2/4` asks.

use std::fmt;
use std::str::FromStr;

use kernspec_oracles::random::Key;
use serde::{Deserialize, Serialize};

const MAX_SHARDS: u64 = 10_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Shard {
    /// The shard's number, counting from 1.
    number: u64,
    count: u64,
}

impl Shard {
    /// Whether `trial` is in this shard. Only its name decides, so machines that list different trials still agree.
    pub fn has(self, trial: &str) -> bool {
        Key(0).with_text(trial).0 % self.count + 1 == self.number
    }

    /// Every shard of the same run, including this one.
    pub fn siblings(self) -> impl Iterator<Item = Shard> {
        (1..=self.count).map(move |number| Shard { number, ..self })
    }
}

impl FromStr for Shard {
    type Err = String;

    fn from_str(text: &str) -> Result<Shard, String> {
        let parse =
            |(number, count): (&str, &str)| Some(Shard { number: number.parse().ok()?, count: count.parse().ok()? });
        let is_possible = |shard: &Shard| (1..=shard.count).contains(&shard.number) && shard.count <= MAX_SHARDS;
        let shard = text.split_once('/').and_then(parse).filter(is_possible);
        shard.ok_or(format!("write it as in 2/4, counting from 1, with at most {MAX_SHARDS} shards"))
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}/{}", self.number, self.count)
    }
}

impl TryFrom<String> for Shard {
    type Error = String;

    fn try_from(text: String) -> Result<Shard, String> {
        text.parse()
    }
}

impl From<Shard> for String {
    fn from(shard: Shard) -> String {
        shard.to_string()
    }
}
