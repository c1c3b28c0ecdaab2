//! Comparing the figures that a summary record states with those that the samples give.

use std::collections::BTreeSet;

use crate::format::Figures;

/// Describes the first difference, as the end of a sentence about the summary. Metrics in `withheld` are ignored.
pub fn first_difference(stated: &Figures, computed: &Figures, withheld: &BTreeSet<&str>) -> Option<String> {
    if stated.status != computed.status {
        return Some(format!("has the status {}, but its records give {}", stated.status, computed.status));
    }
    if stated.requests != computed.requests {
        return Some(format!(
            "counts {} ok and {} failed requests, but its samples give {} and {}",
            stated.requests.ok, stated.requests.failed, computed.requests.ok, computed.requests.failed
        ));
    }
    for metric in stated.metrics.keys().chain(computed.metrics.keys()) {
        if withheld.contains(metric.as_str()) {
            continue;
        }
        let Some(stated_stat) = stated.metrics.get(metric) else {
            return Some(format!("lacks {metric}, which its samples give"));
        };
        let Some(computed_stat) = computed.metrics.get(metric) else {
            return Some(format!("has {metric}, which its samples do not give"));
        };
        if let Some((figure, stated_value, computed_value)) = stated_stat.difference(computed_stat) {
            let stated_value = number_or_null(stated_value);
            let computed_value = number_or_null(computed_value);
            return Some(format!(
                "gives {stated_value} as the {figure} of {metric}, but its samples give {computed_value}"
            ));
        }
    }
    None
}

fn number_or_null(value: Option<f64>) -> String {
    match value {
        Some(number) => number.to_string(),
        None => "null".to_owned(),
    }
}
