//! Renders a certificate as one self-contained HTML page. The template escapes every value.

use std::collections::BTreeSet;

use minijinja::{Environment, Value, context};

use super::tables::{COVERAGE, FAILURES};
use super::{Certificate, SpecResult, SpecSummary};
use crate::report::{Soak, Table, format_duration};
use crate::worker::Resource;

/// The size of a plot inside the template's axes.
const WIDTH: f64 = 200.0;
const HEIGHT: f64 = 60.0;

impl Certificate {
    pub(super) fn html(&self, tables: &[Table]) -> String {
        let columns = self.columns();
        let plain = tables.iter().filter(|table| ![COVERAGE, FAILURES].contains(&table.title));
        let failures = tables.iter().filter(|table| table.title == FAILURES).flat_map(|table| &table.rows[1..]);
        let row = |(name, operation): (&String, &SpecSummary)| {
            let cells = Vec::from_iter(columns.iter().map(|&backend| operation.cells.get(backend).map(heatmap_cell)));
            context! { name, about => operation.about, cells }
        };
        let page = context! {
            version => self.version,
            tables => Vec::from_iter(plain.map(|table| context! { title => table.title, rows => table.rows })),
            failures => Vec::from_iter(failures),
            rows => Vec::from_iter(self.operations.iter().filter(|(_, operation)| operation.check.is_none()).map(row)),
            errors => self.error_plots(),
            soaks => Vec::from_iter(self.soaks.iter().map(|soak| context! { name => soak.label(), plots => resource_plots(soak) })),
            columns,
        };
        Environment::new()
            .render_named_str("page.html", include_str!("page.html"), page)
            .expect("the template fits its values")
    }

    /// Plots each spec's RMS error in f32 on each backend, over the mean of all backends. The plots share their scale
    /// and their order of specs, so that a spec is at the same place in each.
    fn error_plots(&self) -> Vec<Value> {
        let errors = |spec: &SpecSummary| Vec::from_iter(spec.cells.values().filter_map(|cell| cell.f32_rms));
        let measured = self.operations.values().map(|spec| (spec, errors(spec))).filter(|(_, all)| !all.is_empty());
        let mut specs = Vec::from_iter(measured.map(|(spec, all)| (spec, all.iter().sum::<f64>() / all.len() as f64)));
        specs.sort_by(|a, b| a.1.total_cmp(&b.1));
        let (count, top) = (specs.len(), specs.iter().flat_map(|(spec, _)| errors(spec)).fold(0.01, f64::max));
        let steps = |run: &[(usize, Option<f64>)]| {
            let edges = run.iter().flat_map(|&(rank, rms)| rms.map(|rms| [(rank, rms), (rank + 1, rms)])).flatten();
            points(edges.map(|(edge, rms)| (edge as f64 / count as f64, rms / top)))
        };
        let mean = steps(&Vec::from_iter(specs.iter().map(|(_, mean)| Some(*mean)).enumerate()));
        let plot = |backend: &str| {
            let own = Vec::from_iter(specs.iter().map(|(spec, _)| spec.cells.get(backend)?.f32_rms).enumerate());
            // A spec that did not pass on the backend leaves a gap.
            let lines = Vec::from_iter(own.split(|(_, rms)| rms.is_none()).filter(|run| !run.is_empty()).map(steps));
            let end = format!("{count} specs");
            (!lines.is_empty()).then(|| context! { title => backend, top => top.to_string(), end, lines, mean })
        };
        self.columns().into_iter().filter_map(plot).collect()
    }
}

fn heatmap_cell(cell: &SpecResult) -> Value {
    let accuracy = cell.bound_used.zip(cell.worst_ulp);
    let accuracy = accuracy
        .map_or(String::new(), |(used, ulp)| format!(", {:.0}% of the bound, at worst {ulp} ULP", 100.0 * used));
    let level = (8.0 * cell.f32_rms.unwrap_or(0.0)).clamp(0.0, 3.0) as u8;
    context! { status => cell.status, level, text => cell.text(), detail => format!("{} cases{accuracy}", cell.cases) }
}

/// Formats SVG points from fractions of the plot's width and height.
fn points(shares: impl Iterator<Item = (f64, f64)>) -> String {
    let mut points = Vec::from_iter(shares.map(|(x, y)| format!("{:.0},{:.1}", WIDTH * x, HEIGHT * (1.0 - y))));
    points.dedup();
    points.join(" ")
}

/// One plot for each resource, with a line for each worker process.
fn resource_plots(soak: &Soak) -> Vec<Value> {
    let usages = || soak.sittings.iter().flat_map(|sitting| &sitting.samples).map(|sample| &sample.usage);
    let plot = |resource: &Resource| {
        let (top, mut start) = (usages().filter_map(|usage| usage.get(resource).copied()).fold(1, u64::max), 0.0);
        let lines = Vec::from_iter(soak.sittings.iter().map(|sitting| {
            let amounts = sitting.samples.iter().filter_map(|sample| Some((sample.at, *sample.usage.get(resource)?)));
            let line = points(amounts.map(|(at, amount)| ((start + at) / soak.seconds(), amount as f64 / top as f64)));
            start += sitting.seconds;
            line
        }));
        context! { title => resource.name(), top => resource.show(top), end => format_duration(soak.seconds()), lines }
    };
    BTreeSet::from_iter(usages().flat_map(|usage| usage.keys())).into_iter().map(plot).collect()
}
