//! The user at the terminal: how a command's progress, warnings, early results and questions reach them.
//!
//! Progress goes to stderr. On a terminal it has a live line that is redrawn in place, and anywhere else only plain
//! lines. The live line is removed before anything else is printed, and when the `Terminal` is dropped.

use std::collections::HashMap;
use std::io::{self, IsTerminal};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};

use super::time_estimate::TimeEstimate;
use super::{output, question_progress, stream_progress};
use crate::app::{EarlyResult, User};
use crate::campaign::{Campaign, Ledger, Step};
use crate::format::{Commit, Installment, LaunchEnd, LaunchId, LaunchStart, Question, Record, Resume};
use crate::language::Diagnostics;
use crate::report::{self, SpeedsSoFar};
use crate::run::Observer;
use crate::util::{Progress, Result, text};

/// The layout of the live line during a download, as an indicatif template.
const DOWNLOAD_TEMPLATE: &str = "  {wide_bar} {bytes}/{total_bytes}, {bytes_per_sec}, {eta} left";

/// The layout of the live line during a launch or a build.
const LAUNCH_TEMPLATE: &str = "{prefix}{elapsed:>3} {wide_msg}";

/// A table of speeds with more rows could not be redrawn in place on a small terminal.
const MOST_LIVE_ROWS: usize = 14;

const REDRAW_INTERVAL: Duration = Duration::from_secs(1);

/// How often a download or a build prints a plain line where there is no live line.
const PLAIN_LINE_INTERVAL: Duration = Duration::from_secs(15);

pub struct Terminal {
    can_show_live_line: bool,
    /// Whether a launch that went well is shown as its rows of the table of `plan bench`.
    shows_speed_table: bool,
    state: Mutex<TerminalState>,
}

#[derive(Default)]
struct TerminalState {
    live_line: Option<ProgressBar>,
    /// Since when a download, a build or a long launch has gone on without printing a plain line.
    silent_since: Option<Instant>,
    /// The estimate of the time left. `None` before the first launch, or if the launches to come are not known.
    estimate: Option<TimeEstimate>,
    /// The launches that are under way.
    launches: HashMap<LaunchId, ShownLaunch>,
    /// Where the question that is being asked stood after its latest block.
    standing: Option<String>,
    /// The table of speeds as of the latest launch, which stands above the live line.
    speed_table: Option<String>,
}

#[derive(Default)]
struct ShownLaunch {
    /// The lines about the launch begin with this, such as `[2/6] CASE`.
    label: String,
    block: u32,
}

impl TerminalState {
    /// Prints a line about a long step, unless one was printed a short while ago.
    fn say_now_and_then(&mut self, line: &str) {
        if self.silent_since.get_or_insert_with(Instant::now).elapsed() > PLAIN_LINE_INTERVAL {
            self.silent_since = None;
            output::say(&format!("  {line}"));
        }
    }
}

impl Terminal {
    pub fn new() -> Self {
        let can_redraw = io::stderr().is_terminal() && std::env::var("TERM").is_ok_and(|name| name != "dumb");
        Self {
            can_show_live_line: can_redraw && !output::is_quiet(),
            shows_speed_table: false,
            state: Mutex::default(),
        }
    }

    pub fn with_speed_table() -> Self {
        let mut terminal = Self::new();
        terminal.shows_speed_table = true;
        terminal
    }

    /// Locks the state. It is only for display, so it is used even after a thread has panicked with it.
    fn lock_state(&self) -> MutexGuard<'_, TerminalState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn clear_live_line(&self) {
        if let Some(live_line) = self.lock_state().live_line.take() {
            live_line.finish_and_clear();
        }
    }

    /// Gives the launch its label, and shows that in the live line. A plain line waits for the launch's end.
    /// It also notes the launch in the estimate of the time left, which it begins if there is none yet.
    fn show_launch_start(&self, start: &LaunchStart, campaign: &Campaign) {
        self.clear_live_line();
        let mut state = self.lock_state();
        if state.estimate.is_none()
            && let Some(pending) = campaign.launches_left()
        {
            state.estimate = Some(TimeEstimate::new(&pending));
        }
        let mut label = describe_cases(start, campaign.ledger());
        let is_shortened = campaign.ledger().is_partly_done(start.launch, &start.cases);
        if is_shortened {
            label += " (continued)";
        }
        let mut time_left = String::new();
        if let Some(estimate) = &mut state.estimate {
            estimate.start_launch(&start.cases, is_shortened);
            label = format!("[{}/{}] {label}", estimate.launches_done + 1, estimate.launches_in_all);
            time_left = time_left_suffix(estimate);
        }
        if self.can_show_live_line {
            let message = state.standing.clone().unwrap_or(format!("{label}{time_left}"));
            let live_line = start_live_line(ProgressBar::no_length(), LAUNCH_TEMPLATE, &message);
            live_line.set_prefix(state.speed_table.clone().unwrap_or_default());
            state.live_line = Some(live_line);
        }
        state.launches.insert(start.launch, ShownLaunch { label, block: start.block });
        state.silent_since = None;
    }

    /// Prints how the launch went, and counts it as done in the estimate unless it will be tried again.
    fn show_launch_end(&self, end: &LaunchEnd, ledger: &Ledger) {
        let ShownLaunch { label, block } = self.lock_state().launches.remove(&end.launch).unwrap_or_default();
        let mut line = format!("{label}: {}", describe_outcome(end));
        if end.retried {
            line += "; trying again";
        } else if let Some(estimate) = &mut self.lock_state().estimate {
            let seconds = estimate.finish_launch().as_secs_f64();
            line += &format!(" in {seconds:.1}s");
            let first_case = end.cases.first().filter(|_| !has_gone_wrong(end));
            let figures = first_case.and_then(|outcome| report::describe_launch(ledger, outcome.case, block));
            line.extend(figures.map(|figures| format!(" ({figures})")));
            line += &time_left_suffix(estimate);
        }
        self.say(&line);
    }

    /// Keeps the table of speeds for the live line or, without one, prints the rows that the launch has changed.
    fn show_speeds(&self, end: &LaunchEnd, campaign: &Campaign) {
        let SpeedsSoFar { heading, header, rows } = SpeedsSoFar::of(campaign);
        let own_rows = Vec::from_iter(rows.iter().filter(|(case, _)| end.cases.iter().any(|own| own.case == *case)));
        if has_gone_wrong(end) || own_rows.is_empty() {
            return self.show_launch_end(end, campaign.ledger());
        }
        let mut state = self.lock_state();
        state.launches.remove(&end.launch);
        let mut time_left = String::new();
        if let Some(estimate) = &mut state.estimate {
            estimate.finish_launch();
            time_left = time_left_suffix(estimate);
        }
        let above_rows = format!("{}\n\n{}", heading.join("\n"), header.join("\n"));
        let latest_rows = rows[rows.len().saturating_sub(MOST_LIVE_ROWS)..].iter().map(|(_, line)| line.as_str());
        let table = format!("{above_rows}\n{}\n\n", Vec::from_iter(latest_rows).join("\n"));
        let is_first = state.speed_table.replace(text::printable(&table).into_owned()).is_none();
        if !self.can_show_live_line {
            if is_first {
                output::say(&above_rows);
            }
            for (_, line) in own_rows {
                output::say(&format!("{line}{time_left}"));
            }
        }
    }

    /// Prints where a question stands once a block is over. Of its launches, only one that went wrong gets a line.
    fn show_block_end(&self, end: &LaunchEnd, question: &Question, campaign: &Campaign) {
        if has_gone_wrong(end) {
            self.show_launch_end(end, campaign.ledger());
        }
        self.lock_state().launches.remove(&end.launch);
        let of_tuning = end.cases.first().and_then(|outcome| report::tuning_progress(campaign.ledger(), outcome.case));
        if let Some(line) = of_tuning.or_else(|| question_progress::after_block(campaign, question)) {
            // A tuning has hundreds of launches, which the live line shows well enough.
            if question.tuning().is_none() || !self.can_show_live_line {
                self.say(&line);
            }
            self.lock_state().standing = Some(line);
        }
    }

    fn show_visit(&self, commit: &Commit, ledger: &Ledger) {
        if let Some(line) = question_progress::after_visit(ledger, commit.outcome.case) {
            self.say(&line);
            self.latest_line(&format!("measuring {}", ledger.case_name(commit.outcome.case)));
        }
    }

    /// Shows a long launch's figures in the live line or, without one, at its first installment and then now and then.
    fn show_installment(&self, installment: &Installment, ledger: &Ledger) {
        let Some(figures) = stream_progress::after_installment(installment, ledger) else { return };
        let mut state = self.lock_state();
        let label = state.launches.get(&installment.launch).map_or("", |shown| &shown.label);
        let line = format!("{label}: {figures}");
        if let Some(live_line) = &state.live_line {
            live_line.set_message(text::printable(&line).into_owned());
        } else if state.silent_since.is_none_or(|since| since.elapsed() > PLAIN_LINE_INTERVAL) {
            state.silent_since = Some(Instant::now());
            output::say(&line);
        }
    }

    /// Says how much of a resumed run is left. A torn tail is a last record that was only partly written.
    fn show_resume(&self, resume: &Resume, campaign: &Campaign) {
        let mut line = match campaign.launches_left() {
            Some(pending) => format!("resuming with {} left", text::counted(pending.len(), "launch")),
            None => "resuming".to_owned(),
        };
        if let Step::Launch(next) = campaign.next_step()
            && campaign.ledger().is_partly_done(next.id, &next.cases)
        {
            line += ", of which the first is partly done";
        }
        if resume.torn_bytes > 0 {
            line += &format!(", after a torn tail of {}", text::human_size(resume.torn_bytes));
        }
        self.say(&line);
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.clear_live_line();
    }
}

impl Progress for Terminal {
    /// Prints a line to stderr, unless `--quiet` was given. Any download that was being shown is over.
    fn say(&self, message: &str) {
        self.clear_live_line();
        self.lock_state().silent_since = None;
        output::say(message);
    }

    /// Shows how far a download has come: as a bar in the live line, or else as a plain line now and then.
    fn bytes(&self, done: u64, total: u64) {
        let mut state = self.lock_state();
        if self.can_show_live_line {
            let bar = state.live_line.get_or_insert_with(|| start_download_bar(total));
            bar.set_position(done);
            return;
        }
        state.say_now_and_then(&format!("{} of {}", text::human_size(done), text::human_size(total)));
    }

    fn latest_line(&self, line: &str) {
        let mut state = self.lock_state();
        if self.can_show_live_line {
            let live_line =
                state.live_line.get_or_insert_with(|| start_live_line(ProgressBar::no_length(), LAUNCH_TEMPLATE, ""));
            live_line.set_message(text::printable(line).into_owned());
        } else {
            state.say_now_and_then(line);
        }
    }
}

impl Observer for Terminal {
    /// Shows the start and the end of each launch, where a question stands, and the resuming of a run.
    fn on_record(&self, record: &Record, campaign: &Campaign) {
        match record {
            Record::LaunchStart(start) => self.show_launch_start(start, campaign),
            Record::LaunchEnd(end) => match question_of(end, campaign.ledger()) {
                Some(question) => self.show_block_end(end, question, campaign),
                None if self.shows_speed_table => self.show_speeds(end, campaign),
                None => self.show_launch_end(end, campaign.ledger()),
            },
            Record::Commit(commit) if commit.visit.is_some() => self.show_visit(commit, campaign.ledger()),
            Record::Installment(installment) => self.show_installment(installment, campaign.ledger()),
            Record::Answer(_) => self.lock_state().standing = None,
            Record::Resume(resume) => self.show_resume(resume, campaign),
            _ => {}
        }
    }

    fn on_activity(&self, launch: LaunchId, activity: &str) {
        let state = self.lock_state();
        // Where a question stands says more than what one of its short launches is doing.
        let Some(shown) = state.launches.get(&launch).filter(|_| state.standing.is_none()) else { return };
        let time_left = state.estimate.as_ref().map(time_left_suffix).unwrap_or_default();
        let line = format!("{}: {activity}{time_left}", shown.label);
        drop(state);
        self.latest_line(&line);
    }
}

impl User for Terminal {
    fn warn(&self, message: &str) {
        self.clear_live_line();
        output::warn(message);
    }

    fn show_diagnostics(&self, file_name: &str, source: &str, diagnostics: &Diagnostics) {
        self.clear_live_line();
        // Rendering escapes the file's own control codes, and may add some for colour.
        output::write_stderr_unescaped(&diagnostics.render(file_name, source, output::stderr_takes_colour()));
    }

    /// Prints the result to stdout.
    fn show_result(&self, result: EarlyResult<'_>) -> Result<()> {
        self.clear_live_line();
        output::print(&render_result(result))
    }

    /// Prints the text to stderr, even with `--quiet`.
    fn present(&self, text: &str) {
        self.clear_live_line();
        output::say_even_if_quiet(text);
    }

    /// Prints the question to stderr, and reads a line from stdin. Returns `None` if stdin has ended or fails.
    fn ask(&self, question: &str) -> Option<String> {
        self.clear_live_line();
        output::write_stderr_unescaped(&text::printable(question));
        match io::stdin().lines().next() {
            Some(Ok(line)) => Some(line.trim().to_owned()),
            Some(Err(_)) | None => None,
        }
    }

    fn is_interactive(&self) -> bool {
        io::stdin().is_terminal()
    }
}

/// Returns the text that stdout gets for a result.
fn render_result(result: EarlyResult<'_>) -> String {
    match result {
        EarlyResult::RunReport(results) => report::terminal_text(results, output::stdout_width()),
        // An empty line parts the diff from the table of results above it.
        EarlyResult::RunDiff(diff) => format!("\n{}", report::diff::terminal_text(diff)),
        EarlyResult::RepeatedAnswer { answers, agreement } => {
            format!("\n{}", report::repeated_answer(answers, agreement))
        }
        EarlyResult::GoldenDiff(diff) => report::diff::terminal_text(diff),
        EarlyResult::GoldenReplaced { cause, old_cases } => {
            format!("{cause}: all {} go\n", text::counted(old_cases, "old case"))
        }
        EarlyResult::SubmittedJob { id, shards, total_shards } => {
            format!("submitted job {id}: shards {shards} of {total_shards}\n")
        }
        EarlyResult::RestoredFile(path) => format!("{}\n", text::printable(&path.to_string_lossy())),
    }
}

fn start_download_bar(total_bytes: u64) -> ProgressBar {
    start_live_line(ProgressBar::new(total_bytes), DOWNLOAD_TEMPLATE, "")
}

/// Gives the bar its layout and its message, and has it redraw itself from now on.
fn start_live_line(bar: ProgressBar, template: &str, message: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_spinner());
    let live_line = bar.with_style(style).with_message(text::printable(message).into_owned());
    live_line.enable_steady_tick(REDRAW_INTERVAL);
    live_line
}

fn has_gone_wrong(end: &LaunchEnd) -> bool {
    end.cases.iter().any(|case| case.failure.is_some() || !case.mismatches.is_empty())
}

/// Returns the question that a launch was made for, if it was made for one.
fn question_of<'l>(end: &LaunchEnd, ledger: &'l Ledger) -> Option<&'l Question> {
    ledger.graph.question(&ledger.case(end.cases.first()?.case)?.key.phase)
}

/// Names the launch's first case, and counts its others.
fn describe_cases(start: &LaunchStart, ledger: &Ledger) -> String {
    let mut description = String::new();
    if let Some(first_id) = start.cases.first()
        && let Some(first_case) = ledger.case(*first_id)
    {
        description += &first_case.name;
    }
    if start.cases.len() > 1 {
        description += &format!(" and {} more", start.cases.len() - 1);
    }
    description
}

/// Names the launch's first failure, or else its first mismatch, or else says that it is done.
fn describe_outcome(end: &LaunchEnd) -> String {
    for case in &end.cases {
        if let Some(failure) = &case.failure {
            return format!("failed ({failure})");
        }
    }
    for case in &end.cases {
        if let Some(mismatch) = case.mismatches.first() {
            return format!("mismatch ({mismatch})");
        }
    }
    "done".to_owned()
}

/// Returns text such as `, about 2m 5s left` for the end of a line. It is empty if there is no estimate.
fn time_left_suffix(estimate: &TimeEstimate) -> String {
    match estimate.time_left() {
        Some(time_left) => format!(", about {} left", text::rough_duration(time_left)),
        None => String::new(),
    }
}
