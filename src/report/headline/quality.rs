//! The headlines of a quality table: what the other models gain and lose against the one with the best quality.

use super::lead::{Lead, test_lead};
use super::statement::{Headline, warnings_on};
use crate::format::metric::{Better, Metric};
use crate::report::display_metric::DisplayMetric;
use crate::report::figure::{Figure, format_number};
use crate::report::quality::{QualityRow, QualityTable};

/// A row that has both a speed and a score.
struct RatedRow<'t, 'a> {
    row: &'t QualityRow<'a>,
    speed: Figure,
    loss: Figure,
}

/// Gives a headline to the model that comes closest in quality, and one each to the fastest and the smallest.
pub fn quality_headlines<'a>(table: &QualityTable<'a>) -> Vec<Headline<'a>> {
    let rated = table.rows.iter().filter_map(|row| Some(RatedRow { row, speed: row.speed?, loss: row.loss? }));
    let mut rows = Vec::from_iter(rated);
    rows.sort_by(|a, b| a.loss.mean.total_cmp(&b.loss.mean));
    let [base, closest, ..] = rows.as_slice() else { return Vec::new() };
    let fastest = rows[1..].iter().max_by(|a, b| a.speed.mean.total_cmp(&b.speed.mean)).unwrap_or(closest);

    let mut choices = vec![(format!("Closest to {} in quality", base.row.label), closest)];
    if fastest.row.label != closest.row.label {
        choices.push(("Faster, at a further loss in quality".to_owned(), fastest));
    }
    let smallest = rows[1..].iter().min_by_key(|rated| rated.row.model_bytes.unwrap_or(u64::MAX)).unwrap_or(closest);
    if choices.iter().all(|(_, choice)| choice.row.model_bytes > smallest.row.model_bytes) {
        choices.push(("Smaller, at a further loss in quality".to_owned(), smallest));
    }
    let mut headlines =
        Vec::from_iter(choices.into_iter().map(|(topic, choice)| compare_with_base(table, topic, choice, base)));
    if warnings_on(&headlines).iter().any(|warning| warning.code == "unused-instructions")
        && let Some(last) = headlines.last_mut()
    {
        last.details.push("A build that is made for this CPU may rank their speeds in another order.".to_owned());
    }
    headlines
}

fn compare_with_base<'a>(
    table: &QualityTable<'a>,
    topic: String,
    choice: &RatedRow<'_, 'a>,
    base: &RatedRow<'_, 'a>,
) -> Headline<'a> {
    let sizes = choice.row.model_bytes.zip(base.row.model_bytes);
    let size = sizes.map(|(own, of_base)| format!(" and {:.0}% of the size", 100.0 * own as f64 / of_base as f64));
    let agreement = choice.row.scored.and_then(|case| DisplayMetric::built_in(Metric::TopTokenAgreement).figure(case));
    let (loss_name, loss) = (&table.loss_metric.label, format_number(Some(choice.loss.mean)));
    let quality = match agreement {
        Some(percent) => {
            format!("It picks the reference's next token {:.1}% of the time ({loss_name} {loss}).", percent.mean)
        }
        None => {
            format!("Its {loss_name} is {loss} against {}, and lower is better.", format_number(Some(base.loss.mean)))
        }
    };
    let finding = format!(
        "{} has {:.2} times the {} speed{} of {}. {quality}",
        choice.row.label,
        choice.speed.mean / base.speed.mean,
        table.speed_metric.label,
        size.unwrap_or_default(),
        base.row.label,
    );
    let cases = [choice.row.scored, choice.row.timed, base.row.timed];
    let mut headline = Headline::new(topic, finding, cases.into_iter().flatten().collect());
    if test_speeds(table, choice, base) == Some(Lead::WithinNoise) {
        headline.details.push("The difference in speed is within noise.".to_owned());
    }
    headline
}

/// Tests whichever of the two rows is faster against the other.
fn test_speeds(table: &QualityTable<'_>, one: &RatedRow<'_, '_>, other: &RatedRow<'_, '_>) -> Option<Lead> {
    let [higher, lower] = if one.speed.mean >= other.speed.mean { [one, other] } else { [other, one] };
    Some(test_lead(higher.row.timed?, lower.row.timed?, &table.speed_metric.name, Better::Higher))
}
