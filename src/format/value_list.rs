//! Lists and ranges of a setting's values as people type them, such as `4,8`, `0-4096+1024` and `8k`.

use super::SettingValue;
use super::setting::{Setting, ValueType};

/// A range may stand for this many values.
const MOST_VALUES_OF_A_RANGE: usize = 10_000;

const KIBI: u64 = 1024;

impl Setting {
    /// Whether a comma parts two values. In a list of GPUs, a path or a name, it is part of one.
    pub fn takes_lists(self) -> bool {
        match self.info().ty {
            ValueType::List | ValueType::Proportions => false,
            ValueType::Text => matches!(self, Self::KvCache | Self::KvCacheK | Self::KvCacheV),
            _ => true,
        }
    }

    /// Returns the single values that a text stands for. They need not be valid. The error says what to write.
    pub fn expand_list(self, text: &str) -> Result<Vec<String>, String> {
        if !self.takes_lists() {
            return Ok(vec![text.to_owned()]);
        }
        let parts = Vec::from_iter(text.split(',').map(str::trim));
        if parts.iter().skip(1).any(|part| is_group_of_thousands(part)) || is_power_of_two_with_comma(text) {
            return Err("a comma parts two values, so write a number without any".to_owned());
        }
        let mut values = Vec::new();
        for part in parts {
            values.extend(expand_part(self.info().ty, part)?);
        }
        Ok(values)
    }
}

/// Whether the text can only be the end of a number such as `4,096`.
fn is_group_of_thousands(text: &str) -> bool {
    text.len() == 3 && text.starts_with('0') && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Whether the text is a length such as `32,768`, which is far likelier than the list of 32 and 768.
fn is_power_of_two_with_comma(text: &str) -> bool {
    let Some((thousands, rest)) = text.split_once(',') else { return false };
    rest.len() == 3
        && !thousands.starts_with('0')
        && format!("{thousands}{rest}").parse().is_ok_and(u64::is_power_of_two)
}

fn expand_part(value_type: ValueType, part: &str) -> Result<Vec<String>, String> {
    if SettingValue::parse(value_type, part).is_some() {
        return Ok(vec![part.to_owned()]);
    }
    let is_switch = SettingValue::parse(value_type, "on").is_some();
    let is_numeric = matches!(value_type, ValueType::Int(..) | ValueType::Number(..) | ValueType::Layers);
    let value = match part {
        "0" if is_switch => "off".to_owned(),
        "1" if is_switch => "on".to_owned(),
        _ if is_numeric && let Some(range) = NumberRange::parse(part) => return range.values(),
        _ if is_numeric && let Some(number) = whole_number(part) => number.to_string(),
        _ => part.to_owned(),
    };
    Ok(vec![value])
}

/// Reads a number that may end in `k`, which is 1,024 of them.
fn whole_number(text: &str) -> Option<u64> {
    match text.strip_suffix(['k', 'K']) {
        Some(kibis) => kibis.parse::<u64>().ok()?.checked_mul(KIBI),
        None => text.parse().ok(),
    }
}

/// A range as llama-bench writes it: `FIRST-LAST`, `FIRST-LAST+STEP` or `FIRST-LAST*FACTOR`.
struct NumberRange {
    first: u64,
    last: u64,
    step: u64,
    factor: u64,
}

impl NumberRange {
    fn parse(text: &str) -> Option<Self> {
        let (first, rest) = text.split_once('-')?;
        let (last, step, factor) = match (rest.split_once('+'), rest.split_once('*')) {
            (Some((last, step)), _) => (last, whole_number(step)?, 1),
            (None, Some((last, factor))) => (last, 0, whole_number(factor)?),
            (None, None) => (rest, 1, 1),
        };
        Some(Self { first: whole_number(first)?, last: whole_number(last)?, step, factor })
    }

    fn after(&self, value: u64) -> Option<u64> {
        value.checked_mul(self.factor)?.checked_add(self.step)
    }

    fn values(&self) -> Result<Vec<String>, String> {
        if self.first > self.last || self.after(self.first).is_some_and(|second| second <= self.first) {
            return Err("a range must rise, as 1-8, 0-4096+1024 and 1-64*2 do".to_owned());
        }
        let rising = std::iter::successors(Some(self.first), |value| self.after(*value));
        let values = Vec::from_iter(rising.take_while(|value| *value <= self.last).take(MOST_VALUES_OF_A_RANGE + 1));
        if values.len() > MOST_VALUES_OF_A_RANGE {
            return Err(format!("a range may have {MOST_VALUES_OF_A_RANGE} values, so give it a step, as in 0-64k+4k"));
        }
        Ok(values.iter().map(u64::to_string).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_and_ranges_expand_and_a_value_with_its_own_commas_stays_whole() {
        for (setting, text, values) in [
            (Setting::Threads, "1, 2,4-6", "1 2 4 5 6"),
            (Setting::Depth, "0-4k+2k,10K", "0 2048 4096 10240"),
            (Setting::Depth, "0,512", "0 512"),
            (Setting::GenTokens, "0,128", "0 128"),
            (Setting::Concurrency, "1-100*4", "1 4 16 64"),
            (Setting::GpuLayers, "0-20+10,all", "0 10 20 all"),
            (Setting::Rate, "0.5,1e-3,2-3", "0.5 1e-3 2 3"),
            (Setting::FlashAttention, "0,1,auto", "off on auto"),
            (Setting::KvCache, "f16,q8_0", "f16 q8_0"),
            (Setting::Gpus, "0,1", "0,1"),
            (Setting::Suite, "a,1-2.jsonl", "a,1-2.jsonl"),
        ] {
            assert_eq!(setting.expand_list(text).unwrap().join(" "), values);
        }
    }

    #[test]
    fn a_range_without_an_end_and_a_number_with_a_comma_are_refused() {
        for text in ["8-1", "0-8*2", "1-8+0", "1-8*1", "0-99999999", "4,096", "32,768"] {
            assert!(Setting::Depth.expand_list(text).is_err(), "{text}");
        }
    }
}
