//! llama-perplexity, which llama.cpp and ik_llama.cpp both have. It takes the same flags as their servers.
//!
//! It cuts the text into chunks of `context` tokens, and scores the second half of each. It exits with 0 even when it
//! fails, so only its summary shows that it has worked.
//!
//! # Scores of quality
//!
//! - `perplexity`: Of the model on the text. Lower is better.
//! - `reference_perplexity`: The same for the reference.
//! - `kl_divergence`: The mean divergence of the model's distribution of the next token from the reference's, in nats.
//! - `top_token_agreement`: The share of tokens, from 0 to 1, at which both would choose the same.
//! - `METRIC_stderr`: The standard error of each of those, over the tokens. Tables show it as ±.
//! - `text_chunks`: The chunks that were really scored, which are fewer than `chunks` if the text ends first.
//!
//! Each is the figure that `llama-perplexity` prints, and `verify` reads it again from the attached output. That
//! program exits with 0 even when it fails, so a launch without its summary fails.

use regex::Regex;

use super::programs::{LLAMA_PERPLEXITY, LLAMA_SERVER};
use super::server::{self, LlamaServer};
use crate::engine::patterns::{last_number, pattern};
use crate::engine::{CommandBuilder, Scorer, ScoringJob};
use crate::format::quality::{LOGITS_FILE, QualityScores, ReferenceScores, Score, TEXT_FILE};
use crate::format::{Failure, FailureKind, Reference, Setting, Word};
use crate::util::text;

/// The program gives no summary of a divergence over fewer scored tokens than this.
const FEWEST_TOKENS_FOR_A_SUMMARY: u64 = 100;

impl<T: LlamaServer> Scorer for T {
    fn build_scoring_command(&self, builder: &mut CommandBuilder<'_>, job: ScoringJob) {
        builder.set_program_with_flags_of(LLAMA_PERPLEXITY, LLAMA_SERVER);
        builder.add_flag(Setting::Model, &["-m", "--model"]);
        builder.add_argument(match builder.settings.text(Setting::Reference) {
            Some(reference) if job == ScoringJob::SaveLogits => Reference::Input(reference.to_owned()),
            _ => Reference::Model,
        });
        builder.pass_as_flag(Setting::Context, &["-c", "--ctx-size"]);
        builder.pass_as_flag(Setting::Chunks, &["--chunks"]);
        builder.add_flag_and_word(&["-f", "--file"], in_scratch(TEXT_FILE));
        if job != ScoringJob::Perplexity {
            builder.add_flag_and_word(&["--kl-divergence-base", "--save-all-logits"], in_scratch(LOGITS_FILE));
        }
        if job == ScoringJob::Divergence {
            builder.add_fixed_flag(&["--kl-divergence"]);
        }
        builder.set_env("XDG_CONFIG_HOME", Reference::Scratch);
        server::add_flash_attention_flag(builder);
        self.add_own_server_flags(builder);
    }

    fn read_scores(&self, job: ScoringJob, stdout: &str, log: &str) -> Result<QualityScores, Failure> {
        let output = format!("{log}\n{stdout}");
        if let Some(scores) = read_summary(job, &output) {
            return Ok(scores);
        }
        let reason = match self.tokens_of_short_text(log) {
            Some(tokens) => format!("the text has {tokens} tokens, which is less than twice the context"),
            None => format!(
                "{LLAMA_PERPLEXITY} gave no summary; it ends: {}",
                text::last_lines(&output, 3).replace('\n', " | ")
            ),
        };
        Err(super::log::find_failure(log).unwrap_or(Failure::new(FailureKind::BadOutput, reason)))
    }

    fn arguments_to_try_length(&self, tokens: u64) -> Vec<String> {
        ["--chunks", "1", "-c", &tokens.div_ceil(2).to_string()].map(str::to_owned).into()
    }

    fn tokens_of_short_text(&self, log: &str) -> Option<u64> {
        last_number(pattern!(r"tokenizes to only (\d+) tokens"), log)
    }

    fn fewest_chunks(&self, context: u64, job: ScoringJob) -> u64 {
        let for_a_summary = FEWEST_TOKENS_FOR_A_SUMMARY.div_ceil(scored_tokens(context).max(1));
        if job == ScoringJob::Perplexity { 1 } else { for_a_summary }
    }

    /// A chunk has its tokens in 32 bits and, for each scored one, a scale and the logits in 16 bits.
    fn bytes_for_a_chunk(&self, context: u64, vocabulary_size: u64) -> u64 {
        4 * context + scored_tokens(context) * (2 * vocabulary_size.next_multiple_of(2) + 8)
    }
}

fn scored_tokens(context: u64) -> u64 {
    (context - context / 2).saturating_sub(1)
}

fn in_scratch(name: &str) -> Word {
    Word::joined([Reference::Scratch.into(), format!("/{name}").into()])
}

fn read_summary(job: ScoringJob, output: &str) -> Option<QualityScores> {
    if job != ScoringJob::Divergence {
        // ik_llama.cpp has more words before the last `=`.
        let perplexity = read_score(pattern!(r"Final estimate: PPL.*= *(\S+) \+/- (\S+)"), output, "")?;
        let chunks = last_number(pattern!(r"calculating perplexity over (\d+) chunks"), output);
        return Some(QualityScores { chunks, perplexity, against_reference: None });
    }
    let against_reference = ReferenceScores {
        reference_perplexity: read_score(pattern!(r"(?m)^Mean PPL\(base\) *: *(\S+) ± *(\S+)"), output, "")?,
        kl_divergence: read_score(pattern!(r"(?m)^Mean +KLD: *(\S+) ± *(\S+)"), output, "")?,
        top_token_agreement: read_score(pattern!(r"(?m)^Same top p: *(\S+) ± *(\S+) %"), output, "e-2")?,
    };
    Some(QualityScores {
        // Each chunk has a row that begins with its number, and has the figures so far.
        chunks: last_number(pattern!(r"(?m)(?:^|minutes) *(\d+) +\S+ ± .*%$"), output),
        perplexity: read_score(pattern!(r"(?m)^Mean PPL\(Q\) *: *(\S+) ± *(\S+)"), output, "")?,
        against_reference: Some(against_reference),
    })
}

/// Reads a value and its error. `exponent` is put after each, which scales it without a rounding error.
fn read_score(line: &Regex, output: &str, exponent: &str) -> Option<Score> {
    let (_, numbers) = line.captures_iter(output).last()?.extract::<2>();
    let [value, standard_error] = numbers.map(|number| format!("{number}{exponent}").parse::<f64>().ok());
    let score = Score { value: value?, standard_error: standard_error? };
    (score.value.abs() < 1e100 && score.standard_error.abs() < 1e100).then_some(score)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_projects_state_their_final_estimate() {
        for line in [
            "[2]12.7140,\nI Final estimate: PPL = 12.7140 +/- 2.65099",
            "Final estimate: PPL over 2 chunks for n_ctx=128 = 12.7140 +/- 2.65099",
        ] {
            let scores = read_summary(ScoringJob::Perplexity, line).unwrap();
            assert_eq!(scores.perplexity, Score { value: 12.714, standard_error: 2.65099 });
        }
        assert_eq!(read_summary(ScoringJob::Perplexity, "Final estimate: PPL = nan +/- nan"), None);
        assert_eq!(read_summary(ScoringJob::Divergence, "Mean PPL(Q)  :  12.7 ±   2.6"), None);
    }
}
