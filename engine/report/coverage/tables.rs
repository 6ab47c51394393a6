//! Formats a coverage matrix as text and as Markdown.

use std::fmt;

use super::{Cell, CellStatus, Column, Coverage, PassCount};
use crate::backend::Class;
use crate::report::Execution;
use crate::report::table::Table;

const LEGEND: &str = "direct, composite: passed, by a kernel of its own or by primitives. A share after it counts the dtypes \
    that passed, where others have a kernel. known: an expected failure. never ran: has a kernel, but no result. \
    unsupported: no kernel, or the device lacks its dtypes.";

impl fmt::Display for PassCount {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}/{}", self.passed, self.of)
    }
}

impl fmt::Display for CellStatus {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            CellStatus::Unsupported => "unsupported",
            CellStatus::NeverRan => "never ran",
            CellStatus::Passed => "passed",
            CellStatus::Known => "known",
            CellStatus::Failed => "FAILED",
        })
    }
}

impl fmt::Display for Cell {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.whole.status != CellStatus::Passed {
            return self.whole.status.fmt(f);
        }
        f.write_str(if self.whole.execution == Some(Execution::Direct) { "direct" } else { "composite" })?;
        match PassCount::of(self.dtypes.values().map(|result| result.status)) {
            share if share.passed < share.of => write!(f, " {share}"),
            _ => Ok(()),
        }
    }
}

impl Coverage {
    fn tables(&self) -> Vec<Table> {
        let line = |first: &str, rest: Vec<String>| [vec![first.to_owned()], rest].concat();
        let summary = self.backends.iter().map(|(name, column)| {
            let Column { device, required_ids, required_operations, operations, domains } = column;
            let device = device.as_ref().map_or("none ran".into(), |device| match device.class {
                Class::Hardware => device.name.clone(),
                Class::Diagnostic => format!("{} (diagnostic)", device.name),
            });
            let shares = [required_ids, required_operations, operations, domains].map(PassCount::to_string);
            line(name, [device].into_iter().chain(shares).collect())
        });
        let headings = ["Backend", "Device", "Required ids", "Without aliases", "All operations", "Domains"];
        let mut tables = vec![Table {
            title: "Backends",
            rows: [headings.map(String::from).into()].into_iter().chain(summary).collect(),
        }];

        let sets: Vec<String> = self.backends.keys().filter(|name| name.starts_with("cpu")).cloned().collect();
        let domains = self.domains.iter().map(|(domain, cells)| {
            let cell = |set: &String| match cells[set].status {
                CellStatus::Unsupported | CellStatus::NeverRan => cells[set].status.to_string(),
                status => format!("{status} {}", cells[set].operations),
            };
            line(domain, sets.iter().map(cell).collect())
        });
        if !sets.is_empty() && !self.domains.is_empty() {
            let rows = [line("Domain", sets.clone())].into_iter().chain(domains).collect();
            tables.push(Table { title: "Domains by instruction set", rows });
        }

        for (title, required) in [("Required operations", true), ("Other operations", false)] {
            let mut rows = vec![line("Operation", self.backends.keys().cloned().collect())];
            for row in self.operations.iter().filter(|row| row.required == required) {
                let name = row.alias_of.map_or(row.id.clone(), |operation| format!("{} = {operation}", row.id));
                rows.push(line(&name, row.cells.values().map(Cell::to_string).collect()));
            }
            tables.extend((rows.len() > 1).then_some(Table { title, rows }));
        }
        tables
    }

    pub fn text(&self) -> String {
        String::from_iter(self.tables().iter().map(Table::text)) + LEGEND
    }

    pub fn markdown(&self) -> String {
        String::from_iter(self.tables().iter().map(Table::markdown)) + LEGEND
    }
}
