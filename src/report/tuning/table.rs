//! The table of a tuning's best candidates.

use super::TuningAnswer;
use super::answer::ReportedCandidate;
use crate::campaign::tune::Placing;
use crate::report::display_metric::DisplayMetric;
use crate::report::figure::format_number;
use crate::report::grid::Column;

pub const MOST_ROWS: usize = 12;

impl TuningAnswer {
    pub fn display_metric(&self) -> DisplayMetric {
        DisplayMetric::from_name(&self.metric)
    }

    /// The table has the best candidates and then, as far as there is room, those that were ruled out.
    pub fn columns(&self) -> Vec<Column> {
        if self.candidates.is_empty() {
            return Vec::new();
        }
        let cells =
            |cell: &dyn Fn(&ReportedCandidate) -> String| self.candidates.iter().take(MOST_ROWS).map(cell).collect();
        let mut columns = Vec::new();
        for (name, values) in &self.axes {
            let value_of = |row: &ReportedCandidate| row.settings.by_name(name).map(ToString::to_string);
            let numeric = values.iter().all(|value| value.as_number().is_some());
            columns.push(Column {
                header: name.clone(),
                numeric,
                cells: cells(&|row| value_of(row).unwrap_or_default()),
            });
        }
        let metric = self.display_metric();
        columns.extend([
            Column::of_numbers(&metric.column_header(), cells(&|row| format_number(metric.in_display_unit(row.mean)))),
            Column::of_numbers("launches", cells(&|row| row.launches.to_string())),
            Column::of_text("result", cells(&|row| self.result_word(&row.placing).to_owned())),
        ]);
        columns
    }

    fn result_word(&self, placing: &Placing) -> &'static str {
        match placing {
            // The answer is then to keep the baseline, so nothing has won.
            Placing::Winner if self.recommends_baseline() => "best candidate",
            Placing::Winner => "winner",
            Placing::Tie => "ties",
            Placing::Behind | Placing::Beaten => "behind",
            Placing::RuledOut(_) => "ruled out",
        }
    }
}
