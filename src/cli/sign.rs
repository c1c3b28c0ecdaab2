//! `plan sign`

use std::path::PathBuf;

use super::output;
use crate::domain::{Exit, Result};
use crate::record;
use crate::verify::Inspection;

#[derive(clap::Args)]
pub struct Args {
    /// The run's folder
    run: PathBuf,
    /// A private SSH key, or the public key of one that ssh-agent holds
    #[arg(long, value_name = "FILE")]
    key: PathBuf,
}

pub fn run(args: &Args) -> Result<Exit> {
    let found = Inspection::of(&args.run)?;
    let (hash, folder) = (found.sealed()?, found.writable()?);
    record::sign(folder, hash, &args.key)?;
    output::say(&format!("signed the run {hash} in {}", folder.signature().display()));
    Ok(Exit::Ok)
}
