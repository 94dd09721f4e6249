//! A per-kernel profile in words, and as a page.

use std::collections::BTreeMap;

use gpuwarden_detect::KernelSummary;
use maud::html;

use crate::chart::bar;
use crate::document::{document, plain};
use crate::page::STYLE;

/// Each fact that could be told, after its heading.
pub fn facts(anatomy: &KernelSummary) -> Vec<(&'static str, String)> {
    let KernelSummary { kernels, distinct_kernels, gemm_kernels, .. } = anatomy;
    let time = anatomy.kernel_seconds.map(|s| format!(", {:.3} ms on the GPU", 1e3 * s));
    let gemm_shares = [(anatomy.gemm_time_share, "time"), (anatomy.gemm_flop_share, "arithmetic")];
    let gemm_shares = gemm_shares
        .into_iter()
        .filter_map(|(share, of)| Some(format!(", {} of the {of}", percent(share?))));
    let flops: f64 = anatomy.flops.values().sum();
    let layers = anatomy.layers.zip(anatomy.kernels_per_layer);
    let width = anatomy.hidden_size.zip(anatomy.tokens);
    let all = [
        (
            "Kernels",
            Some(format!(
                "{kernels} launched, {distinct_kernels} distinct{}",
                time.unwrap_or_default()
            )),
        ),
        ("GEMMs", Some(format!("{gemm_kernels} launched{}", String::from_iter(gemm_shares)))),
        ("Mix", anatomy.instruction_mix.as_ref().map(|mix| shares(mix, 1.0))),
        (
            "Arithmetic",
            (flops > 0.0)
                .then(|| format!("{:.3} GFLOP: {}", flops / 1e9, shares(&anatomy.flops, flops))),
        ),
        (
            "Layers",
            Some(layers.map_or("No stack of equal layers shows.".to_owned(), |(layers, each)| {
                format!("{layers} alike, of {each} kernels each")
            })),
        ),
        ("Width", width.map(|(size, tokens)| format!("{size}; tokens at once: {tokens}"))),
        (
            "Model",
            anatomy.parameters.map(|count| {
                format!(
                    "about {:.0} million weights in the layers, without embeddings",
                    count / 1e6
                )
            }),
        ),
    ];
    all.into_iter().filter_map(|(heading, fact)| Some((heading, fact?))).collect()
}

/// A page with each profile's facts and its heaviest kernels, under its title.
pub fn html(profiles: &[(String, &KernelSummary)]) -> String {
    let content = html! {
        @for (title, anatomy) in profiles {
            h2 { (title) }
            table { @for (heading, fact) in facts(anatomy) { tr { th { (heading) } td { (fact) } } } }
            h3 { "The heaviest kernels" }
            table {
                tr { th { "Time" } th style="min-width:8em" {} th { "Launches" } th { "Function" } }
                @for total in &anatomy.top_kernels {
                    tr style="vertical-align:top" {
                        td { (total.time_share.map_or("–".to_owned(), percent)) }
                        td { @if let Some(share) = total.time_share { (bar(share)) } }
                        td { (total.launches) }
                        td style="overflow-wrap:anywhere" { small { (plain(&total.name)) } }
                    }
                }
            }
        }
    };
    document("Anatomy of a profile", STYLE, content)
}

fn percent(share: f64) -> String {
    format!("{:.0}%", 100.0 * share)
}

/// The largest first, without those that round to nothing.
fn shares(parts: &BTreeMap<&str, f64>, whole: f64) -> String {
    let mut parts = Vec::from_iter(parts.iter().filter(|(_, part)| **part >= 0.005 * whole));
    parts.sort_by(|a, b| b.1.total_cmp(a.1));
    let words = |(name, part): (&&str, &f64)| {
        format!("{} {}", name.replace('_', " "), percent(part / whole))
    };
    Vec::from_iter(parts.into_iter().map(words)).join(", ")
}
