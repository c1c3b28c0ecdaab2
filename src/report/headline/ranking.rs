//! The headline that says which setting, build, model or run did best, and whether its lead is real.
//!
//! Only cases that did the same work are ranked, such as the same workload and lengths. They are each other's rivals.

use super::lead::{Lead, test_lead};
use super::statement::Headline;
use crate::format::metric::Better;
use crate::format::setting::SettingRole;
use crate::format::{Setting, Status};
use crate::report::comparable::{as_score, describe_work};
use crate::report::contents::{Report, ReportedCase};
use crate::report::display_metric::{DisplayMetric, TOKENS_PER_SECOND};
use crate::report::figure::Figure;
use crate::report::phase::{PhaseView, label_by_axes};
use crate::util::{grouped, text};

/// The settings whose sum says how heavy a case's work is.
const LENGTHS: [Setting; 3] = [Setting::Depth, Setting::PromptTokens, Setting::GenTokens];

/// Ranks the cases by one metric. If they differ in their model and in more, it ranks the cases of each model, and then
/// the models at their best. It returns nothing if no two cases did the same work.
pub fn headlines<'a>(report: &'a Report, view: &PhaseView<'a>, metric: &DisplayMetric) -> Vec<Headline<'a>> {
    let whole_cases = view.cases.iter().copied().filter(|case| case.status == Status::Ok);
    let mut sets = grouped(whole_cases, |case| (describe_work(case), case.settings.int_or_zero(Setting::Concurrency)));
    sets.retain(|set| set.len() > 1);
    // Of equally large sets, the one with the heaviest work is where a choice matters most.
    sets.sort_by_key(|set| (set.len(), LENGTHS.map(|length| set[0].settings.int_or_zero(length)).iter().sum::<u64>()));
    let Some(main_set) = sets.pop() else { return Vec::new() };

    let metric = &metric.clone().named_for(&main_set);
    let topic = format!("{}{}", metric.topic(), name_work(view, main_set[0], " at "));
    let by_model = grouped(main_set.iter().copied(), |case| case.settings.text(Setting::Model));
    let mut headlines = Vec::new();
    if by_model.len() == 1 || by_model.len() == main_set.len() {
        let ranking = Ranking::new(report, main_set, metric);
        let mut headline = ranking.headline(topic);
        headline.details.extend(describe_other_work(report, view, &ranking, sets));
        headlines.push(headline);
    } else {
        let rankings = Vec::from_iter(by_model.into_iter().map(|cases| Ranking::new(report, cases, metric)));
        let best_of_each = rankings.iter().map(|ranking| ranking.places[0].case).collect();
        headlines.push(Ranking::new(report, best_of_each, metric).headline(format!("{topic}, each model at its best")));
        for ranking in rankings.iter().filter(|ranking| ranking.places.len() > 1) {
            let model = ranking.places[0].case.settings.text(Setting::Model).unwrap_or_default();
            headlines.push(ranking.headline(format!("{topic} of {model}")));
        }
    }
    let partial_count = view.cases.iter().filter(|case| case.status == Status::Partial).count();
    if partial_count > 0 {
        headlines[0].details.push(format!("This leaves out {}.", text::counted(partial_count, "partial case")));
    }
    headlines
}

/// Names the values of a case that make its work differ from that of other cases, such as `depth=4096`, after a
/// `preposition`. It is empty if all did the same work.
fn name_work(view: &PhaseView<'_>, case: &ReportedCase, preposition: &str) -> String {
    let own_work = describe_work(case);
    let mut words = Vec::from_iter(own_work.split(' ').map(str::to_owned));
    words.retain(|word| word.split_once('=').is_some_and(|(name, _)| view.has_axis(name)));
    // A description of work leaves out zeros.
    if view.has_axis(Setting::Depth.name()) && case.settings.int_or_zero(Setting::Depth) == 0 {
        words.insert(0, "depth=0".to_owned());
    }
    if words.is_empty() { String::new() } else { format!("{preposition}{}", words.join(", ")) }
}

/// Says whether the same case leads where the work is another, and if not, names one place where it does not.
fn describe_other_work<'a>(
    report: &'a Report,
    view: &PhaseView<'a>,
    main: &Ranking<'a>,
    other_sets: Vec<Vec<&'a ReportedCase>>,
) -> Option<String> {
    let count = other_sets.len();
    for set in other_sets {
        let other = Ranking::new(report, set, &main.metric);
        if other.label(0) != main.label(0) {
            let place = name_work(view, other.places[0].case, "At ");
            let place = if place.is_empty() { "With other work".to_owned() } else { place };
            return Some(format!("{place}, {} leads ({}).", other.label(0), other.test_against_all().0.label()));
        }
    }
    (count > 0).then(|| format!("It also leads with the {} of work.", text::counted(count, "other kind")))
}

/// A case's place in a ranking.
struct Place<'a> {
    case: &'a ReportedCase,
    /// The case whose figure counts. That is the `best-of` case that measured this one again, if there is any, since the
    /// best of many figures tends to have been lucky.
    counted: &'a ReportedCase,
    figure: Figure,
}

pub struct Ranking<'a> {
    metric: DisplayMetric,
    direction: Better,
    /// The best case comes first.
    places: Vec<Place<'a>>,
    /// The same cases in the same order, with the axes on which they differ.
    view: PhaseView<'a>,
}

impl<'a> Ranking<'a> {
    /// There must be at least one case, and each must have a figure for the metric.
    pub fn new(report: &'a Report, cases: Vec<&'a ReportedCase>, metric: &DisplayMetric) -> Self {
        let direction = metric.direction(cases[0]).unwrap_or(Better::Higher);
        let repeats = Vec::from_iter(report.cases.iter().filter(|case| case.winner.is_some()));
        let mut places = Vec::new();
        for case in cases {
            let repeat = repeats.iter().find(|repeat| confirms(repeat, case) && metric.figure(repeat).is_some());
            let counted = repeat.copied().unwrap_or(case);
            places.extend(metric.figure(counted).map(|figure| Place { case, counted, figure }));
        }
        places.sort_by(|a, b| as_score(b.figure.mean, direction).total_cmp(&as_score(a.figure.mean, direction)));
        let view = PhaseView::new(report, places.iter().map(|place| place.case).collect());
        Self { metric: metric.clone(), direction, places, view }
    }

    /// There must be at least two cases.
    pub fn headline(&self, topic: String) -> Headline<'a> {
        let (lead, rival) = self.test_against_all();
        let (best, figure) = (self.label(0), self.metric.with_unit(self.places[0].figure));
        let (superlative, margin) = (self.superlative(), self.describe_margin_over(rival));
        let finding = match lead {
            _ if self.places[0].figure.mean == self.places[rival].figure.mean => {
                format!("no clear winner. {best} has {figure}, and so has {}.", self.label_rival(rival))
            }
            Lead::Real => format!("{best} is {superlative}, at {figure}. That is {margin}, and more than noise."),
            Lead::WithinNoise => {
                format!(
                    "no clear winner. {best} has {figure}, which is {margin}, but within the noise between launches."
                )
            }
            Lead::Untested => format!(
                "{best} is {superlative}, at {figure}. That is {margin}, but it takes several launches of each to tell \
                 that from noise."
            ),
        };
        let mut headline = Headline::new(topic, finding, vec![self.places[0].counted, self.places[rival].counted]);
        headline.lead = Some(lead);
        headline.details.extend(self.describe_fresh_figures());
        headline.details.extend(self.describe_failed_checks());
        headline
    }

    fn superlative(&self) -> &'static str {
        match self.direction {
            Better::Higher if self.metric.unit == TOKENS_PER_SECOND => "fastest",
            Better::Higher => "highest",
            Better::Lower => "lowest",
        }
    }

    /// Tests the best case against every rival, since its lead is real only if it is real over each. It also returns
    /// the place of the rival to name, which is the first that is within noise, or else the runner-up.
    fn test_against_all(&self) -> (Lead, usize) {
        let mut overall = Lead::Real;
        for (place, rival) in self.places.iter().enumerate().skip(1) {
            match test_lead(self.places[0].counted, rival.counted, &self.metric.name, self.direction) {
                Lead::WithinNoise => return (Lead::WithinNoise, place),
                Lead::Untested => overall = Lead::Untested,
                Lead::Real => {}
            }
        }
        (overall, 1)
    }

    /// Labels a rival only by the values in which it differs from the best case, so that the sentence stays short.
    fn label_rival(&self, place: usize) -> String {
        let differing = Vec::from_iter(self.view.axes.iter().filter(|axis| axis.values[place] != axis.values[0]));
        let label = label_by_axes(&differing, place);
        if label.is_empty() { self.places[place].case.name.clone() } else { label }
    }

    /// Says how far the best case is ahead of a rival, as a share of the rival's figure.
    fn describe_margin_over(&self, place: usize) -> String {
        let rival = self.label_rival(place);
        let ratio = self.places[0].figure.mean / self.places[place].figure.mean;
        let percent = 100.0 * (ratio - 1.0).abs();
        match self.direction {
            _ if !ratio.is_finite() || ratio <= 0.0 => format!("ahead of {rival}"),
            Better::Higher if ratio >= 2.0 => format!("{ratio:.1} times as much as {rival}"),
            Better::Higher => format!("{percent:.1}% ahead of {rival}"),
            Better::Lower => format!("{percent:.1}% below {rival}"),
        }
    }

    fn label(&self, place: usize) -> String {
        let label = self.view.label_by_all_axes(place);
        if label.is_empty() { self.places[place].case.name.clone() } else { label }
    }

    /// Says of each case that was measured again which figure it had at first.
    fn describe_fresh_figures(&self) -> Vec<String> {
        let mut sentences = Vec::new();
        for (number, place) in self.places.iter().enumerate().filter(|(_, place)| place.counted.id != place.case.id) {
            let Some(first_figure) = self.metric.figure(place.case) else { continue };
            let (label, fresh_figure) = (self.label(number), self.metric.with_unit(place.figure));
            sentences.push(format!(
                "{label} counts with {fresh_figure} from fresh launches; at first it had {first_figure}."
            ));
        }
        sentences
    }

    /// Speed is worth little if the answers are wrong.
    fn describe_failed_checks(&self) -> Option<String> {
        let best = self.places[0].counted;
        let mut failed = Vec::new();
        for metric in DisplayMetric::for_table(&[best]).iter().filter(|metric| metric.is_pass_rate()) {
            if metric.figure(best).is_some_and(|share| share.mean < 1.0) {
                failed.extend(metric.table_cell(best).map(|passed| format!("{} {passed}", metric.label)));
            }
        }
        (!failed.is_empty()).then(|| format!("Not all of its answers passed: {}.", failed.join(", ")))
    }
}

/// Returns whether `repeat` is a best-of case that measured `winner` again, unchanged and without trouble.
fn confirms(repeat: &ReportedCase, winner: &ReportedCase) -> bool {
    repeat.run == winner.run
        && repeat.winner.as_ref() == Some(&winner.name)
        && repeat.status == Status::Ok
        && configuration_of(repeat) == configuration_of(winner)
}

/// Returns text that is equal for two cases if they differ at most in their phase and in how long they were measured.
fn configuration_of(case: &ReportedCase) -> String {
    let settings = case.settings.filtered(|setting| setting.info().role != SettingRole::Budget);
    text::to_json(&(settings, &case.key.extras, &case.origin.command))
}
