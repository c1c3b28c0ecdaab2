//! Placing a case on the host: turning the placement that it names into actual CPUs and memory nodes.
//!
//! # Warnings on a plan
//!
//! - `oversubscribed`: More threads than CPUs.

use super::draft::CaseDraft;
use super::sources::Sources;
use crate::format::{Binding, Setting};
use crate::language::{Diagnostic, Diagnostics};

/// Returns the CPUs and memory to which the case is bound, or `None` if its placement is not declared or does not fit
/// the host.
///
/// A placement that does not fit is an error, or with `--skip-unfit` marks the draft as skipped. Having more
/// threads than CPUs is a warning. A draft that is skipped already gets no error or warning.
pub fn place_on_host(
    sources: Sources<'_>,
    draft: &mut CaseDraft<'_>,
    diagnostics: &mut Diagnostics,
) -> Option<Binding> {
    let host = sources.host;
    let name = draft.settings.text(Setting::Placement)?;
    let placement = sources.plan.placements.get(name)?;
    let threads = draft.settings.int(Setting::Threads).map(|threads| threads as usize);

    let resolved = placement.resolve(host, threads);
    if draft.skipped.is_some() {
        return resolved.ok();
    }
    match resolved {
        Ok(binding) => {
            let cpu_count = match &binding.cpus {
                Some(cpus) => cpus.len(),
                None => host.cpus().len(),
            };
            if threads.unwrap_or(0) > cpu_count {
                let message = format!("a case runs more threads than the {cpu_count} CPUs of placement `{name}`");
                diagnostics.push(Diagnostic::warning("oversubscribed", draft.span(Setting::Threads), message));
            }
            Some(binding)
        }
        Err(reason) if sources.skip_unfit => {
            draft.skipped = Some(format!("placement `{name}` does not fit this host: {reason}"));
            None
        }
        Err(reason) => {
            let message = format!("placement `{name}` does not fit host `{}`: {reason}", host.name);
            let help = "change it, `skip` those cases, or pass --skip-unfit; \
                        `plan check --host FILE` compiles for another machine";
            diagnostics.push(Diagnostic::error(draft.span(Setting::Placement), message).help(help));
            None
        }
    }
}
