//! Waiting before a launch, for a set time and then until the machine has cooled.
//!
//! # Cooldown
//!
//! Before each launch, `plan` idles for `cooldown`, and then until the hottest GPU or CPU package is at most
//! `cooldown-below`, for up to `cooldown-timeout`. The `launch-start` record has the wait and the last temperature.

use std::time::{Duration, Instant};

use crate::format::{Cooldown, Setting, Settings};
use crate::process::stop;
use crate::telemetry::hottest_celsius;
use crate::util::Result;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);
const TEMPERATURE_INTERVAL: Duration = Duration::from_millis(250);

/// Waits as the settings ask, and returns what to record of that, or `None` if they ask for no cooldown.
pub fn wait(settings: &Settings) -> Result<Option<Cooldown>> {
    let idle_time = settings.duration(Setting::Cooldown);
    let target_celsius = settings.number(Setting::CooldownBelow);
    let began = Instant::now();
    // Even with no time to wait, this notices a signal before another launch is begun.
    stop::sleep(idle_time.unwrap_or_default())?;

    let celsius = match (target_celsius, idle_time) {
        (None, None) => return Ok(None),
        (None, Some(_)) => None,
        (Some(target), _) => {
            wait_until_cool(target, settings.duration(Setting::CooldownTimeout).unwrap_or(DEFAULT_TIMEOUT))?
        }
    };
    Ok(Some(Cooldown { waited_ns: began.elapsed().as_nanos() as u64, celsius }))
}

/// Waits until the hottest sensor is at or below the target, or the time is up. Returns its last reading, or `None` if
/// there are no sensors.
fn wait_until_cool(target_celsius: f64, timeout: Duration) -> Result<Option<f64>> {
    let began = Instant::now();
    loop {
        match hottest_celsius() {
            Some(celsius) if celsius > target_celsius && began.elapsed() < timeout => {
                stop::sleep(TEMPERATURE_INTERVAL)?
            }
            last_reading => return Ok(last_reading),
        }
    }
}
