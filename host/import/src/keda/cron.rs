//! `cron` triggers, as the windows of a formula.

use super::trigger::Trigger;
use crate::Result;
use crate::field::Field;
use crate::members::{Schedule, Window};
use crate::workload::Workload;

const DAY_MINUTES: u32 = 24 * 60;

/// False if a formula would not do what KEDA does.
pub fn add(trigger: &Trigger<'_>, workload: &mut Workload<'_>) -> Result<bool> {
    let metadata = &trigger.metadata;
    let time_zone = metadata.get("timezone").required()?;
    // To KEDA's cron library, `?` is `*`.
    let cron = |key| metadata.get(key).required().map(|it| it.replace('?', "*"));
    let (start, end) = (cron("start")?, cron("end")?);
    let is_other_zone = workload.schedule.as_ref().is_some_and(|it| it.time_zone != time_zone);
    if is_other_zone || workload.has_rate_rules() || !alternate(&start, &end) {
        return Ok(false);
    }
    let count = metadata.get("desiredReplicas");
    let replicas = count.count()?.ok_or_else(|| count.absent())?;
    let schedule = workload.schedule.get_or_insert(Schedule { time_zone, windows: Vec::new() });
    schedule.windows.push(Window { start, end, replicas });
    Ok(true)
}

/// KEDA asks which of the two fires next, and `during` which fired last. That is the same if they
/// take turns, as they do when each fires once in every period of the fields that they share.
fn alternate(start: &str, end: &str) -> bool {
    let [start, end] = [start, end].map(|it| Vec::from_iter(it.split_whitespace()));
    let is_one = |field: usize| {
        [&start, &end].iter().all(|it| it[field].chars().all(|c| c.is_ascii_alphanumeric()))
    };
    // The two cron libraries differ on a step that follows a single number.
    let is_open_step =
        |field: &&str| field.split_once('/').is_some_and(|(from, _)| from.parse::<u32>().is_ok());
    if start.len() != 5 || end.len() != 5 || start.iter().chain(&end).any(is_open_step) {
        return false;
    }
    let is_any = |field: usize| start[field] == "*" && end[field] == "*";
    let within: &[usize] = match (0..5).rfind(|field| start[*field] != end[*field]) {
        Some(0) => &[0],
        Some(1) => &[0, 1],
        Some(2) if is_any(4) => &[0, 1, 2],
        Some(3) if is_any(4) => &[0, 1, 2, 3],
        Some(4) if is_any(2) && is_any(3) => &[0, 1, 4],
        _ => return false,
    };
    within.iter().copied().all(is_one)
}

/// KEDA keeps a window's count for its stabilization window or its cooldown. A formula has no
/// memory, so each window ends that much later.
pub fn extend(at: &Field<'_>, workload: &mut Workload<'_>) {
    let cooldown = workload.idling.as_ref().map_or(0, |idling| idling.after_s);
    let minutes = workload.down_window_s().max(cooldown).div_ceil(60);
    for window in
        workload.schedule.iter_mut().flat_map(|it| &mut it.windows).filter(|_| minutes > 0)
    {
        match later_end(window, minutes) {
            Some(end) => {
                at.note(format!("KEDA holds a cron window's count for {minutes} more minutes, so `{}` becomes `{end}`", window.end));
                window.end = end;
            }
            None => at.change(format!(
                "the count falls at `{}`; KEDA held it for {minutes} more minutes",
                window.end
            )),
        }
    }
}

fn later_end(window: &Window, minutes: u32) -> Option<String> {
    let split = |cron: &str| {
        let mut fields = cron.split_whitespace();
        let (minute, hour): (u32, u32) =
            (fields.next()?.parse().ok()?, fields.next()?.parse().ok()?);
        Some((hour.min(23) * 60 + minute.min(59), Vec::from_iter(fields).join(" ")))
    };
    let ((start, _), (end, days)) = (split(&window.start)?, split(&window.end)?);
    let (later, until_start) = (end + minutes, (start + DAY_MINUTES - end - 1) % DAY_MINUTES + 1);
    let fits = minutes < until_start && (later < DAY_MINUTES || days == "* * *");
    fits.then(|| format!("{} {} {days}", later % 60, later / 60 % 24))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_expressions_that_take_turns_are_a_window() {
        for (start, end, expected) in [
            ("0 8 * * 1-5", "30 18 * * 1-5", true),
            ("0 22 * * *", "0 6 * * *", true),
            ("15 * * * *", "45 * * * *", true),
            ("0 8 * * MON", "0 18 * * FRI", true),
            ("0 0 24 12 *", "0 0 2 1 *", true),
            ("0 8 * * 1-5", "0 18 * * *", false),
            ("* 8 * * *", "* 18 * * *", false),
            ("0 8/2 * * *", "30 8/2 * * *", false),
        ] {
            assert_eq!(alternate(start, end), expected, "{start}");
        }
    }

    #[test]
    fn an_end_moves_only_where_it_can() {
        let later = |start: &str, end: &str| {
            later_end(&Window { start: start.into(), end: end.into(), replicas: 1 }, 5)
        };
        assert_eq!(later("0 8 * * 1-5", "58 18 * * 1-5").unwrap(), "3 19 * * 1-5");
        assert_eq!(later("0 8 * * *", "59 23 * * *").unwrap(), "4 0 * * *");
        assert_eq!(
            [later("0 8 * * 1", "59 23 * * 1"), later("0 0 * * *", "59 23 * * *")],
            [None, None]
        );
    }
}
