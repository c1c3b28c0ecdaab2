//! What a report says of one case's capacity search: its sentence, and the table of the levels that it tried.

use std::collections::BTreeMap;

use serde::Serialize;

use super::figure::{format_number, format_share};
use super::grid::Column;
use super::latency::{Latency, LoadMetrics};
use crate::campaign::{CapacityStanding, Ledger, LevelStanding, VisitSummary};
use crate::format::metric::Metric;
use crate::format::{CapacityBounds, CaseConfig, Question, Setting, Settings, Verdict};
use crate::metrics::ReportedStat;
use crate::metrics::level::LevelVerdict;
use crate::util::text;

/// A table with more rows leaves out the levels that had only a scout.
const MOST_ROWS_WITH_SCOUTS: usize = 12;

/// A rate that was sent gets a remark if it is off by more than this share.
const NOTICEABLE_SHARE: f64 = 0.02;

#[derive(Serialize)]
pub struct CapacityAnswer {
    pub case: String,
    pub setting: String,
    low: Option<f64>,
    high: Option<f64>,
    /// The lowest load that the client could not send, if that stopped the search.
    client_limit: Option<f64>,
    /// The requests a second that the server answered while it was behind, if it ever was.
    plateau: Option<f64>,
    pub meet: f64,
    precision: f64,
    /// The number of requests that the engine said it serves at once.
    slots: Option<u64>,
    pub levels: Vec<ReportedLevel>,
    #[serde(skip)]
    pub bounds: CapacityBounds,
    /// The plan's tolerance, if it has one.
    #[serde(skip)]
    pub tolerance: Option<f64>,
    #[serde(skip)]
    pub settings: Settings,
    #[serde(skip)]
    pub visits: Vec<VisitSummary>,
    /// What a load must meet, in words.
    #[serde(skip)]
    demands: String,
    #[serde(skip)]
    pub remarks: Vec<String>,
}

#[derive(Serialize)]
pub struct ReportedLevel {
    pub value: f64,
    /// The share of its requests that met the objectives.
    pub met: f64,
    /// Whether it is no higher than `low`, and its own requests say nothing else.
    holds: bool,
    /// What its own requests show with confidence.
    shown: LevelVerdict,
    queue_growing: bool,
    requests: u64,
    pub metrics: BTreeMap<String, ReportedStat>,
    #[serde(skip)]
    was_only_scouted: bool,
}

impl CapacityAnswer {
    /// Returns `None` unless the question asks for a capacity.
    pub fn new(ledger: &Ledger, question: &Question, standing: &CapacityStanding) -> Option<Self> {
        let (search, config) = (question.capacity_search()?, &ledger.case(standing.case)?.config);
        let mut levels = Vec::new();
        for (level, metrics) in standing.levels.iter().zip(standing.metrics_by_level(ledger)) {
            let LevelStanding { value, verdict, requests, met, is_queue_growing, was_only_scouted } = *level;
            levels.push(ReportedLevel {
                value,
                met,
                holds: Some(value) <= standing.low && met >= search.meet && !is_queue_growing,
                shown: verdict,
                queue_growing: is_queue_growing,
                requests,
                metrics: metrics.into_iter().map(|(name, stat)| (name, stat.into())).collect(),
                was_only_scouted,
            });
        }
        let mut answer = Self {
            case: standing.case_name.clone(),
            setting: search.setting.clone(),
            low: standing.low,
            high: standing.high,
            client_limit: standing.client_limit,
            plateau: standing.plateau,
            meet: search.meet,
            precision: search.precision,
            slots: ledger.tally(standing.case).and_then(|tally| tally.observed().slots),
            levels,
            bounds: standing.bounds(),
            tolerance: config.gates.tolerance,
            settings: config.settings.clone(),
            visits: standing.visits.clone(),
            demands: describe_demands(config, search.meet),
            remarks: Vec::new(),
        };
        answer.remarks = answer.describe_search(question, standing);
        Some(answer)
    }

    /// Writes a level with its unit, such as `12.5 req/s` or `8 clients`.
    pub fn describe_load(&self, value: f64) -> String {
        describe_load(&self.setting, value)
    }

    /// Words the answer. `is_over` says whether the run has come to the end of the question.
    pub fn sentence(&self, standing: &CapacityStanding, is_over: bool) -> String {
        let [low, high] = [self.low, self.high].map(|end| end.map(|value| self.describe_load(value)));
        let demands = &self.demands;
        let known = match (&low, &high) {
            (Some(low), Some(high)) => format!("The server holds {low}, but not {high}, with {demands}"),
            (Some(low), None) => format!("The server holds at least {low} with {demands}"),
            (None, Some(high)) => format!("The server does not hold {high} with {demands}"),
            (None, None) => format!("No load was shown to hold or to fail with {demands}"),
        };
        let caveat = match (standing.verdict, self.client_limit, standing.time_wanted) {
            (Verdict::Fail, ..) => "; lower `from` to find what it does hold".to_owned(),
            (Verdict::Pass, ..) if high.is_none() => "; raise `to` to find its limit".to_owned(),
            (Verdict::Pass, ..) => String::new(),
            (_, Some(limit), _) => format!(
                "; this machine could not send {} in time, so the limit that was found is the client's",
                self.describe_load(limit)
            ),
            _ if !is_over => "; the run stopped before it had an answer".to_owned(),
            _ if standing.has_given_up_on_server => "; the search ended because the server was lost".to_owned(),
            _ if self.visits.is_empty() => "; nothing was measured".to_owned(),
            (_, _, Some(time)) if low.is_some() && high.is_some() => format!(
                ". Both loads are proved, so plan with the lower. To bring them within {}, a new run would need about \
                 {} more than this one",
                text::percent(self.precision),
                text::rough_duration(time)
            ),
            (_, _, Some(time)) => format!(
                "; an answer to within {} would take at least {} more",
                text::percent(self.precision),
                text::rough_duration(time)
            ),
            _ => "; it needs a larger `budget` or `precision`".to_owned(),
        };
        format!("{known}{caveat}.{}", self.describe_likeliest(standing).unwrap_or_default())
    }

    /// Without a `low`, a reader would take one from the table, where a short visit to a high load looks as good.
    fn describe_likeliest(&self, standing: &CapacityStanding) -> Option<String> {
        let likeliest = standing.likeliest.filter(|_| self.low.is_none())?;
        let level = self.levels.iter().find(|level| level.value == likeliest && level.shown == LevelVerdict::Open)?;
        Some(format!(
            " The likeliest load to hold is {}, where {} of {} met the objectives, which is not yet proof.",
            self.describe_load(likeliest),
            format_share(Some(level.met)),
            text::counted(level.requests as usize, "request")
        ))
    }

    /// Says what rate was really sent at `low`, if chance made that noticeably another.
    fn describe_rate_sent(&self) -> Option<String> {
        let low = self.low.filter(|_| self.setting == Setting::Rate.name())?;
        let level = self.levels.iter().find(|level| level.value == low)?;
        let sent = level.metrics.get(Metric::OfferedReqS.name())?.mean?;
        ((sent / low - 1.0).abs() > NOTICEABLE_SHARE).then(|| {
            format!(
                "Requests arrive at random, so at a load of {} those that were measured came at {} req/s.",
                self.describe_load(low),
                format_number(Some(sent))
            )
        })
    }

    fn describe_search(&self, question: &Question, standing: &CapacityStanding) -> Vec<String> {
        let requests: u64 = self.visits.iter().map(|visit| visit.requests).sum();
        let mut lines = Vec::new();
        if standing.time_wanted.is_some() && self.low.is_some() {
            let advice =
                "A run with a larger `budget` usually gets closer, and a larger `precision` accepts a wider gap.";
            lines.push(advice.to_owned());
        }
        lines.extend(self.describe_rate_sent());
        // Beside a load that holds, this rough figure would only be taken for a second answer.
        if let Some(plateau) = self.plateau.filter(|_| self.low.is_none()) {
            lines.push(format!(
                "While it was overloaded, the server answered about {} req/s. That is not its capacity, since it takes no \
                 account of the objectives. Above it, a short visit may still meet the objectives, before its queue has built up.",
                format_number(Some(plateau))
            ));
        }
        if standing.verdict == Verdict::Undecided && self.low.is_none() && !self.levels.is_empty() {
            let other_way = if self.meet > 0.9 {
                " or a lower `meet`: 90% takes a tenth of the requests that 99% does"
            } else {
                ""
            };
            lines.push(format!(
                "No load was shown to hold. That takes about {} at one load, and several times as many if they overlap \
                 or come near the limit. Run it anew with a larger `budget`{other_way}.",
                text::counted(standing.fewest_requests as usize, "request")
            ));
        }
        lines.push(format!(
            "The search sent {} at {}, in {} of a budget of {}.",
            text::counted(requests as usize, "request"),
            text::counted(self.levels.len(), "level"),
            text::rough_duration(standing.spent),
            humantime::format_duration(question.budget())
        ));
        let rows = self.rows();
        if rows.iter().any(|level| level.shown == LevelVerdict::Open && !level.holds) {
            let why = "A load that is `not sure` was shown neither to hold nor to fail. Requests that wait in one queue miss \
                       together, so near the limit both a burst of misses and hundreds without one may be chance.";
            lines.push(why.to_owned());
        }
        if rows.len() < self.levels.len() {
            let left_out = text::counted(self.levels.len() - rows.len(), "level");
            lines
                .push(format!("The table leaves out {left_out} with one short visit each, which `--format json` has."));
        }
        if self.settings.schedules_requests() && !self.levels.is_empty() {
            lines.push("The latencies in this table count from when a request was due.".to_owned());
        }
        if let Some(last) = self.visits.last().filter(|visit| visit.was_broken_off) {
            lines.push(format!(
                "The time ran out during a visit at {}, which counts towards no level. Of its {}, {} missed or were cut off.",
                self.describe_load(last.value),
                text::counted(last.requests as usize, "request"),
                last.misses
            ));
        }
        if let Some(slots) = self.slots.filter(|_| self.settings.get(Setting::Slots).is_none()) {
            lines.push(format!("The engine chose {}.", text::counted(slots as usize, "slot")));
        }
        lines
    }

    /// Returns the title of a column or an axis of levels, such as `rate (req/s)`.
    pub fn load_title(&self) -> String {
        let unit = if self.setting == Setting::Rate.name() { " (req/s)" } else { "" };
        format!("{}{unit}", self.setting)
    }

    /// The lowest level always has a row, since it shows the latencies without load.
    fn rows(&self) -> Vec<&ReportedLevel> {
        let has_room = self.levels.len() <= MOST_ROWS_WITH_SCOUTS;
        let is_shown =
            |(position, level): &(usize, &ReportedLevel)| has_room || *position == 0 || !level.was_only_scouted;
        self.levels.iter().enumerate().filter(is_shown).map(|(_, level)| level).collect()
    }

    pub fn columns(&self) -> Vec<Column> {
        if self.levels.is_empty() {
            return Vec::new();
        }
        let rows = self.rows();
        let cells = |cell: &dyn Fn(&ReportedLevel) -> String| rows.iter().copied().map(cell).collect();
        let mut columns = vec![
            Column::of_numbers(&self.load_title(), cells(&|level| level.value.to_string())),
            Column::of_text("result", cells(&|level| level.result().to_owned())),
            Column::of_numbers("requests", cells(&|level| level.requests.to_string())),
            Column::of_numbers("met", cells(&|level| format_share(Some(level.met)))),
        ];
        let loads: Vec<LoadMetrics<'_>> = rows.iter().map(|level| &level.metrics).collect();
        for latency in Latency::worth_showing(&[&self.settings]) {
            columns.extend(latency.percentile_columns(&loads, true));
        }
        for (metric, header) in
            [(Metric::TotalGenTokS, "total output tok/s"), (Metric::CostPerMillionTokens, "cost/Mtok")]
        {
            let mean_of = |level: &ReportedLevel| level.metrics.get(metric.name())?.mean;
            if self.levels.iter().any(|level| mean_of(level).is_some()) {
                columns.push(Column::of_numbers(header, cells(&|level| format_number(mean_of(level)))));
            }
        }
        columns
    }
}

impl ReportedLevel {
    fn result(&self) -> &'static str {
        match self.shown {
            LevelVerdict::Holds => "holds",
            LevelVerdict::NearSaturation => "near saturation",
            LevelVerdict::Fails if self.queue_growing => "fails: queue grows",
            LevelVerdict::Fails => "fails",
            LevelVerdict::ClientLimited => "client too slow",
            LevelVerdict::Open if self.holds => "below one that holds",
            LevelVerdict::Open => "not sure",
        }
    }
}

/// Writes a value of the searched `setting` with its unit.
pub fn describe_load(setting: &str, value: f64) -> String {
    match Setting::named(setting) {
        Some(Setting::Concurrency) => text::counted(value as usize, "client"),
        Some(Setting::Speed) => format!("{value} times the recorded speed"),
        _ => format!("{value} req/s"),
    }
}

/// Words what a load must meet, such as `99% of requests within TTFT 500ms and TPOT 50ms`.
fn describe_demands(config: &CaseConfig, meet: f64) -> String {
    let mut objectives = Vec::new();
    for latency in Latency::ALL {
        objectives.extend(config.settings.get(latency.objective).map(|limit| format!("{} {limit}", latency.label)));
    }
    let outcome =
        if objectives.is_empty() { "answered".to_owned() } else { format!("within {}", objectives.join(" and ")) };
    let mut demands = vec![format!("{} of requests {outcome}", text::percent(meet))];
    demands.extend(config.requirements.iter().map(ToString::to_string));
    demands.join(", and ")
}
