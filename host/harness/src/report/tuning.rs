//! What a search found: for the terminal, as JSON, and as one HTML file.

use serde_json::{Value, json};
use trimtab_core::Span;
use trimtab_core::spec::Settings;
use trimtab_core::text::shorten;

use super::caveats::{unreachable_objectives, warnings};
use super::figures::{align, number, percent};
use super::setting::setting;
use crate::simulate::{Contender, Simulation};
use crate::tune::{Checked, Failure, Findings, Score, Space, Study};

const PAGE: &str = include_str!("tuning.html");
const STYLES: &str = concat!(
    include_str!("../../../assets/theme.css"),
    include_str!("report.css"),
    include_str!("tuning.css")
);
const SCRIPTS: &str =
    concat!("<script>", include_str!("frame.js"), include_str!("tuning.js"), "</script>\n");
/// How many different reasons for failure are spelled out.
const REASONS_SHOWN: usize = 3;

pub struct Summary<'a> {
    pub study: &'a Study,
    pub space: &'a Space,
    pub given: &'a Contender,
    pub findings: &'a Findings,
}

fn reason(failure: &Failure) -> String {
    match failure {
        Failure::Refused(why) => format!("refused: {}", first_line(why)),
        Failure::Faulted(why) => format!("faulted: {}", first_line(why)),
    }
}

fn first_line(text: &str) -> String {
    shorten(text.lines().next().unwrap_or_default(), 300)
}

fn scored(part: &Simulation) -> Span {
    Span(part.length().0 - part.workload().warm_up.0)
}

impl Summary<'_> {
    fn met(&self) -> bool {
        self.findings.best.as_ref().is_some_and(|it| it.earlier.meets(self.study.plan.objective))
    }

    /// The searched settings alone, each with its value.
    fn varied(&self, settings: &Settings) -> Vec<(String, String)> {
        let keys = self.space.dimensions().iter().map(|dimension| &dimension.key);
        keys.filter_map(|key| Some((key.to_string(), key.get(settings)?.to_string()))).collect()
    }

    fn setting(&self) -> Vec<(&'static str, String)> {
        let Study { whole, earlier, later, measure, plan } = self.study;
        let mut topics = setting(whole);
        let search = format!(
            "{} settings of {} from seed {}, for at most {} {}",
            self.findings.trials.len(),
            self.given.label,
            plan.seed,
            percent(plan.objective),
            measure.words(),
        );
        let (fitted, checked) = (scored(earlier), scored(later));
        let parts = format!("searched on the earlier {fitted}, checked on the later {checked}");
        topics.extend([("Search", search), ("Parts", parts)]);
        topics
    }

    /// The result in a sentence.
    fn verdict(&self) -> String {
        let Some(best) = &self.findings.best else { return "No settings could be scored.".into() };
        let objective = percent(self.study.plan.objective);
        if !self.met() {
            let least = percent(best.earlier.missed);
            return format!(
                "No settings met the objective of {objective}. The nearest missed {least} on the earlier part."
            );
        }
        let Some(later) = self.study.later_score(best) else {
            return "The best settings fault on the later part.".into();
        };
        let mut verdict = format!(
            "On the later part the tuned settings miss {}, and cost {}",
            percent(later.missed),
            number(later.cost)
        );
        let given = self.findings.given.as_ref().ok().and_then(|it| self.study.later_score(it));
        if let Some(given) = given.filter(|given| given.cost > 0.0) {
            let change = later.cost / given.cost - 1.0;
            let way = if change > 0.0 { "more" } else { "less" };
            let (change, missed) = (percent(change.abs()), percent(given.missed));
            verdict += &format!(": {change} {way} than those given, which miss {missed}");
        }
        verdict + "."
    }

    /// A line for each of the commonest reasons why settings have no score.
    pub fn failures(&self) -> Vec<String> {
        let mut groups: Vec<(String, usize, &Settings)> = Vec::new();
        for trial in &self.findings.trials {
            let Some(reason) = trial.outcome.as_ref().err().map(reason) else { continue };
            match groups.iter_mut().find(|group| group.0 == reason) {
                Some(group) => group.1 += 1,
                None => groups.push((reason, 1, &trial.settings)),
            }
        }
        groups.sort_by_key(|group| std::cmp::Reverse(group.1));
        let all = self.findings.trials.len();
        let line = |(reason, count, settings): &(String, usize, &Settings)| {
            let pairs = self.varied(settings).into_iter().map(|(key, it)| format!("{key}={it}"));
            let example = shorten(&pairs.collect::<Vec<_>>().join(" "), 200);
            format!("{count} of {all} settings, such as {example}, {reason}")
        };
        let others: usize = groups.iter().skip(REASONS_SHOWN).map(|group| group.1).sum();
        let others = (others > 0).then(|| format!("{others} more failed for other reasons"));
        groups.iter().take(REASONS_SHOWN).map(line).chain(others).collect()
    }

    /// What a reader must know before using the settings.
    pub fn warnings(&self) -> Vec<String> {
        let (mut all, objective) = (self.failures(), self.study.plan.objective);
        all.extend(unreachable_objectives(&self.study.whole));
        if let Err(failure) = &self.findings.given {
            all.push(format!(
                "the settings as given have no score to compare; {}",
                reason(failure)
            ));
        }
        let Some(best) = &self.findings.best else { return all };
        match &best.later {
            Ok(run) => all.extend(warnings(run)),
            Err(failure) => {
                all.push(format!("on the later part the best settings {}", reason(failure)))
            }
        }
        if !self.met() {
            let beyond = self.study.earlier.floor().above_capacity;
            all.push(match beyond > objective {
                true => {
                    format!("{} of the load is above what `max` replicas serve", percent(beyond))
                }
                false => {
                    "to meet the objective, try wider ranges, a larger --budget, or a workload \
                          with a higher `min` or a shorter `start_up`"
                        .into()
                }
            });
        } else if let Some(later) = self.study.later_score(best).filter(|it| !it.meets(objective)) {
            all.push(format!(
                "the later part misses {}, which is over the objective of {}; for a margin, tune to a stricter one",
                percent(later.missed),
                percent(objective),
            ));
        }
        all
    }

    /// Those that were run on both parts, each with its name.
    fn rows(&self) -> Vec<(&'static str, &Checked)> {
        let best = self.findings.best.as_ref().map(|best| &best.settings);
        let mut rows = Vec::new();
        let mut name = "cheaper";
        for checked in &self.findings.frontier {
            if Some(&checked.settings) == best {
                rows.push((if self.met() { "tuned" } else { "nearest" }, checked));
                name = "safer";
            } else {
                rows.push((name, checked));
            }
        }
        rows.extend(self.findings.given.iter().map(|given| ("as given", given)));
        rows
    }

    fn table(&self) -> Vec<(&'static str, Vec<String>)> {
        let cells = |score: Option<Score>| {
            score.map_or(["fault".into(), "-".into()], |it| [number(it.cost), percent(it.missed)])
        };
        let row = |name, earlier, later| (name, [cells(earlier), cells(later)].concat());
        let header = ["earlier cost", "misses", "later cost", "misses"].map(String::from);
        let mut table = vec![("", header.to_vec())];
        for (name, checked) in self.rows() {
            table.push(row(name, Some(checked.earlier), self.study.later_score(checked)));
        }
        let [earlier, later] = [&self.study.earlier, &self.study.later].map(Simulation::floor);
        table.push((
            "floor",
            vec![number(earlier.cost), String::new(), number(later.cost), String::new()],
        ));
        table
    }

    /// As they go into a scaler's definition.
    fn yaml(settings: &Settings) -> String {
        trimtab_input::to_yaml(&json!({ "settings": settings }))
    }

    pub fn lines(&self) -> Vec<String> {
        let mut topics = self.setting();
        topics.extend(self.space.dimensions().iter().map(|it| ("Varied", it.to_string())));
        topics.extend(self.study.whole.notes().iter().map(|note| ("Note", note.clone())));
        let mut lines: Vec<_> =
            topics.iter().map(|(topic, it)| format!("{topic:<9}{it}")).collect();
        lines.push(String::new());
        lines.extend(align(&self.table()));
        lines.extend([String::new(), self.verdict(), String::new()]);
        if let Some(best) = &self.findings.best {
            lines.extend(Self::yaml(&best.settings).lines().map(str::to_owned));
        }
        lines
    }

    fn checked_json(&self, checked: &Checked) -> Value {
        let mut all = json!({ "settings": checked.settings, "earlier": checked.earlier });
        match &checked.later {
            Ok(run) => {
                all["later"] = json!(self.study.later_score(checked));
                all["later"]["scorecard"] = json!(run.scorecard);
            }
            Err(failure) => all["later"] = json!(failure),
        }
        all
    }

    pub fn json(&self) -> Value {
        let (Study { whole, earlier, later, measure, plan }, findings) =
            (self.study, self.findings);
        let part = |part: &Simulation| {
            let start = part.start() + part.workload().warm_up;
            json!({ "start": start, "seconds": scored(part).as_secs_f64(), "floor": part.floor() })
        };
        let trials = findings.trials.iter().map(|trial| {
            let mut all = trial.outcome.as_ref().map_or_else(|it| json!(it), |it| json!(it));
            all["settings"] = json!(trial.settings);
            all
        });
        let best = findings.best.as_ref();
        let later_score = best.and_then(|best| self.study.later_score(best));
        json!({
            "policy": self.given.id(),
            "objective": plan.objective,
            "measure": measure,
            "met": self.met(),
            "met_later": later_score.is_some_and(|score| score.meets(plan.objective)),
            "best": best.map(|best| self.checked_json(best)),
            "given": findings.given.as_ref().map_or_else(|it| json!(it), |it| self.checked_json(it)),
            "frontier": findings.frontier.iter().map(|it| self.checked_json(it)).collect::<Value>(),
            "trials": trials.collect::<Value>(),
            "varied": self.space.dimensions().iter().map(ToString::to_string).collect::<Value>(),
            "earlier": part(earlier),
            "later": part(later),
            "workload": whole.workload(),
            "budget": plan.budget,
            "at_once": plan.width,
            "seed": plan.seed,
            "notes": whole.notes(),
            "warnings": self.warnings(),
        })
    }

    /// A page that needs no other file and no network.
    pub fn html(&self, title: &str) -> String {
        let point = |name: &str, settings: &Settings, score: Score| {
            json!({
                "name": name,
                "cost": score.cost,
                "missed": score.missed,
                "meets": score.meets(self.study.plan.objective),
                "figures": [["Cost", number(score.cost)], ["Misses", percent(score.missed)]],
                "varied": self.varied(settings),
                "yaml": Self::yaml(settings),
            })
        };
        let (mut earlier, mut later) = (Vec::new(), Vec::new());
        for trial in &self.findings.trials {
            earlier.extend(trial.outcome.iter().map(|it| point("tried", &trial.settings, *it)));
        }
        for (name, checked) in self.rows() {
            earlier.push(point(name, &checked.settings, checked.earlier));
            later.extend(
                self.study.later_score(checked).map(|it| point(name, &checked.settings, it)),
            );
        }
        let part = |name, about, part: &Simulation, points| {
            let about = format!("{}, {about}", scored(part));
            json!({ "name": name, "about": about, "floor": part.floor().cost, "points": points })
        };
        let searched = self.space.dimensions().iter().map(|it| format!("searched {it}"));
        let data = json!({
            "title": format!("{} on {title}", self.given.label),
            "setting": self.setting(),
            "notes": self.study.whole.notes().iter().cloned().chain(searched).collect::<Value>(),
            "warnings": self.warnings(),
            "verdict": self.verdict(),
            "objective": self.study.plan.objective,
            "measure": self.study.measure.words(),
            "table": self.table(),
            "parts": [
                part("Earlier part", "which the search saw", &self.study.earlier, earlier),
                part("Later part", "which it did not see", &self.study.later, later),
            ],
        });
        super::assemble(PAGE, STYLES, SCRIPTS, &data)
    }
}
