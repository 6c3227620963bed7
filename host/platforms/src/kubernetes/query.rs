//! What a metric's `query` says.

use super::kind::{Kind, is_name, is_namespace};
use super::selector::Selector;

const FORMS: &str = "on Kubernetes, a query is cpu, memory, keda/SCALEDOBJECT/TRIGGER-INDEX, \
                     pods/METRIC, object/KIND/NAME/METRIC or external/METRIC; the last three may \
                     end in ?LABEL-SELECTOR";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UsageMetric {
    Cpu,
    Memory,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Series {
    pub metric: String,
    pub selector: Option<Selector>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum QueryKind {
    Usage(UsageMetric),
    Pods(Series),
    Object { kind: Kind, name: String, series: Series },
    External(Series),
    Keda(Trigger),
}

/// One of a KEDA ScaledObject's `triggers`.
#[derive(Debug, PartialEq, Eq)]
pub struct Trigger {
    pub object: String,
    pub index: u16,
    /// Its value is to be divided by its goal.
    pub as_ratio: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Query {
    /// Where an object or external metric is, if not in the target's namespace.
    pub namespace: Option<String>,
    pub asked: QueryKind,
}

impl Query {
    pub fn parse(text: &str) -> Result<Self, String> {
        let (path, selector) = text.trim().split_once('?').unwrap_or((text.trim(), ""));
        let series = |metric: &str| {
            let fits = !matches!(metric, "" | "." | "..") && !metric.contains(char::is_control);
            let malformed = || {
                format!("`{selector}` is not a label selector, such as `queue=jobs,zone in (a,b)`")
            };
            let selector = (!selector.is_empty()).then(|| Selector::parse(selector));
            let selector = selector.map(|it| it.ok_or_else(malformed)).transpose()?;
            fits.then(|| Series { metric: metric.into(), selector }).ok_or(FORMS.to_owned())
        };
        let segments: Vec<_> = path.split('/').collect();
        let (namespace, rest) = match &segments[..] {
            ["namespaces", name, rest @ ..] if is_namespace(name) => (Some(name.to_string()), rest),
            all => (None, all),
        };
        let asked = match (rest, &namespace) {
            (["cpu"], None) if selector.is_empty() => QueryKind::Usage(UsageMetric::Cpu),
            (["memory"], None) if selector.is_empty() => QueryKind::Usage(UsageMetric::Memory),
            (["pods", metric], None) => QueryKind::Pods(series(metric)?),
            (["external", metric], _) => QueryKind::External(series(metric)?),
            (["keda", object, index, rest @ ..], None)
                if is_name(object) && matches!(rest, [] | ["ratio"]) && selector.is_empty() =>
            {
                let index = index.parse().map_err(|_| FORMS)?;
                let as_ratio = !rest.is_empty();
                QueryKind::Keda(Trigger { object: object.to_string(), index, as_ratio })
            }
            (["object", kind, name, metric], _) if is_name(name) => {
                let kind = Kind::parse(kind).ok_or_else(|| {
                    format!("write the kind `{kind}` as PLURAL.GROUP, such as queues.example.com")
                })?;
                QueryKind::Object { kind, name: name.to_string(), series: series(metric)? }
            }
            _ => return Err(FORMS.into()),
        };
        Ok(Self { namespace, asked })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_selector_may_hold_slashes() {
        let query = Query::parse("namespaces/jobs/external/a|b?example.com/queue=mail").unwrap();
        let selector = Selector::parse("example.com/queue=mail");
        assert_eq!(query.namespace.unwrap(), "jobs");
        assert_eq!(query.asked, QueryKind::External(Series { metric: "a|b".into(), selector }));
    }

    #[test]
    fn a_mistake_is_named() {
        for (written, says) in [
            ("gpu", "a query is cpu"),
            ("cpu?app=web", "a query is cpu"),
            ("external/..", "a query is cpu"),
            ("namespaces/other/pods/load", "a query is cpu"),
            ("pods/load?{app=\"web\"}", "not a label selector"),
            ("object/queue/mail/depth", "PLURAL.GROUP"),
        ] {
            let why = Query::parse(written).unwrap_err();
            assert!(why.contains(says), "{written}: {why}");
        }
    }
}
