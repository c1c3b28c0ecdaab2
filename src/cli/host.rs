//! `plan host`

use super::output;
use crate::domain::{Exit, Result};
use crate::host::Host;

pub fn run() -> Result<Exit> {
    output::data(&Host::detect()?.to_string())?;
    Ok(Exit::Ok)
}
