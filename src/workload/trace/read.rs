//! Reading a trace's file. Its *layout* is known by the names of its columns, and fixes the unit of its times.
//!
//! An error that is a `String` says what is wrong with one row, in words that are the same for all rows with that fault.

use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use serde_json::{Map, Value};

use super::{Trace, TraceRequest};
use crate::util::rows::{self, FileRow};
use crate::util::{BadRows, Error, text};

const MAX_TRACE_BYTES: u64 = 256 << 20;

/// A longer trace must have its times in another unit than its layout has.
const LONGEST_SPAN: Duration = Duration::from_secs(366 * 24 * 3600);

/// The tokens in each block of a prompt, unless a row has its own `block_size`.
const MOONCAKE_BLOCK_TOKENS: u64 = 512;

const HELP: &str = "a trace is in the Mooncake, Azure or BurstGPT layout, \
                    or has the columns prompt_tokens, gen_tokens and perhaps time_s";

struct TraceLayout {
    time: &'static str,
    time_unit: TimeUnit,
    prompt_tokens: &'static str,
    gen_tokens: &'static str,
}

#[derive(Clone, Copy, PartialEq)]
enum TimeUnit {
    Milliseconds,
    Seconds,
    /// A date with a time of day.
    Date,
}

const OWN_TIME_COLUMN: &str = "time_s";

/// The layouts of `plan` itself, Mooncake, Azure and BurstGPT.
const LAYOUTS: [TraceLayout; 4] = [
    TraceLayout::new(OWN_TIME_COLUMN, TimeUnit::Seconds, "prompt_tokens", "gen_tokens"),
    TraceLayout::new("timestamp", TimeUnit::Milliseconds, "input_length", "output_length"),
    TraceLayout::new("TIMESTAMP", TimeUnit::Date, "ContextTokens", "GeneratedTokens"),
    TraceLayout::new("Timestamp", TimeUnit::Seconds, "Request tokens", "Response tokens"),
];

impl TraceLayout {
    const fn new(
        time: &'static str,
        time_unit: TimeUnit,
        prompt_tokens: &'static str,
        gen_tokens: &'static str,
    ) -> Self {
        Self { time, time_unit, prompt_tokens, gen_tokens }
    }
}

impl Trace {
    /// Reads a trace's file. If any rows are bad, it returns an error for each kind of fault.
    pub fn read(path: &Path) -> Result<Self, Vec<Error>> {
        let content = text::read(path, MAX_TRACE_BYTES).map_err(|error| vec![error])?;
        let mut trace = Self { requests: Vec::new(), empty_lines: Vec::new(), source_bytes: content.len() as u64 };
        let mut bad_rows = BadRows::new(path, HELP);
        let mut reader = RequestReader::default();
        let titles = LAYOUTS.map(|layout| rows::column_name(layout.prompt_tokens));
        for (line, row) in rows::read(&content, path, &titles.each_ref().map(String::as_str)) {
            if bad_rows.gives_up_at(line) {
                break;
            }
            match row.map(|row| reader.read_request(&TraceRow::new(row), line)) {
                Ok(Ok(Some(request))) => trace.requests.push(request),
                Ok(Ok(None)) => trace.empty_lines.push(line),
                Ok(Err(cause)) => bad_rows.add(line, cause),
                Err(cause) => bad_rows.add_unparsed(line, cause),
            }
        }
        bad_rows.finish()?;
        if trace.requests.is_empty() {
            return Err(vec![Error::invalid(format!("{} holds no request", path.display())).help(HELP)]);
        }
        Ok(trace)
    }
}

/// The values of one row, by the normalised names of their columns.
struct TraceRow(Map<String, Value>);

impl TraceRow {
    fn new(row: FileRow) -> Self {
        let Value::Object(fields) = row.into_object() else { return Self(Map::new()) };
        let filled = fields.into_iter().filter(|(_, value)| !value.is_null());
        Self(filled.map(|(name, value)| (rows::column_name(&name), value)).collect())
    }

    fn get(&self, column: &str) -> Option<&Value> {
        self.0.get(&rows::column_name(column))
    }

    fn required(&self, column: &str) -> Result<&Value, String> {
        self.get(column).ok_or_else(|| format!("it has no `{column}`"))
    }

    fn count(&self, column: &str) -> Result<u64, String> {
        let count = match self.required(column)? {
            Value::String(cell) if cell.contains(['e', 'E']) => cell.parse().ok(),
            // A comma or a point before three digits may be a separator of thousands, so only `512.0` is let through.
            Value::String(cell) => cell.strip_suffix(".0").unwrap_or(cell).parse::<u32>().ok().map(f64::from),
            other => other.as_f64(),
        };
        match count {
            Some(count) if count.fract() == 0.0 && (0.0..=f64::from(i32::MAX)).contains(&count) => Ok(count as u64),
            _ => Err(format!("its `{column}` is not a whole number from 0, below 2^31")),
        }
    }

    /// Returns the row's time since whatever moment its layout counts from.
    fn time(&self, layout: &TraceLayout) -> Result<Duration, String> {
        let value = self.required(layout.time)?;
        let number = match value {
            Value::String(cell) => cell.replace(',', ".").parse().ok(),
            other => other.as_f64(),
        };
        let (time, expected) = match layout.time_unit {
            TimeUnit::Seconds => (number.and_then(from_seconds), "a number of seconds"),
            TimeUnit::Milliseconds => (number.and_then(|ms| from_seconds(ms / 1000.0)), "a number of milliseconds"),
            TimeUnit::Date => (value.as_str().and_then(from_date), "a time such as 2023-11-16 18:15:46.68"),
        };
        time.ok_or_else(|| format!("its `{}` is not {expected}", layout.time))
    }

    /// Returns the ids of the prompt's blocks, and the size of a block if there are any.
    fn blocks(&self, prompt_tokens: u64) -> Result<(Vec<u64>, Option<u64>), String> {
        let ids: Result<Vec<u64>, _> = match self.get("hash_ids") {
            None => Ok(Vec::new()),
            Some(Value::String(cell)) => serde_json::from_str(cell),
            Some(list) => serde_json::from_value(list.clone()),
        };
        let ids = ids.map_err(|_| "its `hash_ids` is not a list of whole numbers".to_owned())?;
        if ids.is_empty() {
            return Ok((ids, None));
        }
        let size = if self.get("block_size").is_some() { self.count("block_size")? } else { MOONCAKE_BLOCK_TOKENS };
        if size == 0 || ids.len() as u64 > prompt_tokens.div_ceil(size) {
            return Err(format!(
                "it has more `hash_ids` than its prompt has blocks of {size} tokens; for smaller blocks, add `block_size`"
            ));
        }
        Ok((ids, Some(size)))
    }
}

fn from_seconds(seconds: f64) -> Option<Duration> {
    Duration::try_from_secs_f64(seconds).ok()
}

fn from_date(date: &str) -> Option<Duration> {
    humantime::parse_rfc3339_weak(date).ok()?.duration_since(UNIX_EPOCH).ok()
}

/// What the rows so far mean for the next.
#[derive(Default)]
struct RequestReader {
    /// The layout of the first row that had one, and whether its rows have times.
    layout: Option<(&'static TraceLayout, bool)>,
    first_time: Option<Duration>,
    previous_time: Duration,
}

impl RequestReader {
    /// Returns `None` for a request that had no prompt or no answer.
    fn read_request(&mut self, row: &TraceRow, line: usize) -> Result<Option<TraceRequest>, String> {
        let (layout, has_times) = match self.layout {
            Some(known) => known,
            None => *self.layout.insert(recognise(row)?),
        };
        let prompt_tokens = row.count(layout.prompt_tokens)?;
        let gen_tokens = row.count(layout.gen_tokens)?;
        if prompt_tokens == 0 || gen_tokens == 0 {
            return Ok(None);
        }
        if !has_times && row.get(layout.time).is_some() {
            return Err(format!("it has a `{}`, which the first row lacks", layout.time));
        }
        let time_s = if has_times { Some(self.seconds_since_first(row.time(layout)?)?) } else { None };
        let (hash_ids, block_size) = row.blocks(prompt_tokens)?;
        Ok(Some(TraceRequest { time_s, prompt_tokens, gen_tokens, hash_ids, block_size, line }))
    }

    fn seconds_since_first(&mut self, time: Duration) -> Result<f64, String> {
        if time < std::mem::replace(&mut self.previous_time, time) {
            return Err("its time is before that of the row above it; sort the trace by time".to_owned());
        }
        let elapsed = time.saturating_sub(*self.first_time.get_or_insert(time));
        if elapsed > LONGEST_SPAN {
            return Err("its time is over a year after the first; is it in the unit that its layout has?".to_owned());
        }
        // Whole microseconds survive being written as seconds and read again.
        Ok((elapsed.as_nanos() as f64 / 1e3).round() / 1e6)
    }
}

/// Returns the row's layout, and whether a trace that opens with this row has times.
fn recognise(row: &TraceRow) -> Result<(&'static TraceLayout, bool), String> {
    let has_a_length = |layout: &&TraceLayout| row.get(layout.prompt_tokens).or(row.get(layout.gen_tokens)).is_some();
    let layout = LAYOUTS.iter().find(has_a_length).ok_or("it has no length of a prompt or of an answer")?;
    if layout.time != OWN_TIME_COLUMN || row.get(OWN_TIME_COLUMN).is_some() {
        return Ok((layout, true));
    }
    match row.0.keys().find(|column| column.starts_with("time")) {
        Some(column) => {
            Err(format!("the unit of its `{column}` is not known; give the seconds as `{OWN_TIME_COLUMN}`"))
        }
        None => Ok((layout, false)),
    }
}
