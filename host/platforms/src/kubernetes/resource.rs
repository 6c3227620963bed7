//! What a target's `resource` says.

use std::fmt;

use super::kind::{Kind, is_name, is_namespace};

const FORM: &str = "on Kubernetes, `resource` is NAMESPACE/KIND/NAME, such as `shop/deployment/web`, \
                    or NAMESPACE/inferenceservice/NAME[/COMPONENT]";
const COMPONENTS: [&str; 3] = ["predictor", "transformer", "explainer"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Resource {
    pub namespace: String,
    /// Of what is scaled, which for an InferenceService is a Deployment.
    pub kind: Kind,
    pub name: String,
    /// Set when `name` is an InferenceService's.
    pub component: Option<&'static str>,
}

impl Resource {
    pub fn parse(text: &str) -> Result<Self, String> {
        let (namespace, kind, name, component) = match text.trim().split('/').collect::<Vec<_>>()[..]
        {
            [namespace, kind, name] => (namespace, kind, name, None),
            [namespace, kind, name, component] => (namespace, kind, name, Some(component)),
            _ => return Err(FORM.into()),
        };
        let (kind, component) = match (Kind::parse(kind), component) {
            (Some(kind), _) if kind == Kind::INFERENCE_SERVICE => {
                let written = component.unwrap_or(COMPONENTS[0]);
                let component = COMPONENTS.into_iter().find(|it| it.eq_ignore_ascii_case(written));
                let unknown = "a component is predictor, transformer or explainer";
                (Kind::DEPLOYMENT, Some(component.ok_or(unknown)?))
            }
            (_, Some(_)) => return Err(FORM.into()),
            (Some(kind), None) if kind.may_scale() => (kind, None),
            _ => {
                return Err(format!(
                    "`{kind}` is not a kind that can be scaled: write deployment, statefulset, \
                     replicaset, replicationcontroller or inferenceservice, or PLURAL.GROUP for a \
                     custom resource, such as rollouts.argoproj.io"
                ));
            }
        };
        if !is_namespace(namespace) || !is_name(name) {
            return Err(format!("{FORM}; names are in lower-case letters, digits, `-` and `.`"));
        }
        Ok(Self { namespace: namespace.into(), kind, name: name.into(), component })
    }

    /// As an object in `namespace` may write it: with that namespace, or with none.
    pub fn parse_in(namespace: &str, text: &str) -> Result<Self, String> {
        match (Self::parse(text), Self::parse(&format!("{namespace}/{}", text.trim()))) {
            (Ok(whole), _) if whole.namespace == namespace => Ok(whole),
            (_, Ok(relative)) => Ok(relative),
            (Ok(_), _) => Err(format!("a Scaler reaches only its own namespace, `{namespace}`")),
            (Err(_), Err(why)) => Err(why.replace("NAMESPACE/", "").replace("shop/", "")),
        }
    }
}

impl fmt::Display for Resource {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { namespace, kind, name, component } = self;
        match component {
            Some(component) => write!(out, "{namespace}/inferenceservice/{name}/{component}"),
            None => write!(out, "{namespace}/{}/{name}", kind.spelling()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_target_is_one_resource() {
        for (written, meant) in [
            ("shop/deploy/web", "shop/deployment/web"),
            ("shop/Deployment/web", "shop/deployment/web"),
            ("shop/deployments.apps/web", "shop/deployment/web"),
            ("shop/sts/db", "shop/statefulset/db"),
            ("shop/rs/web-1", "shop/replicaset/web-1"),
            ("shop/rollouts.argoproj.io/web", "shop/rollouts.argoproj.io/web"),
            ("shop/statefulsets.apps.kruise.io/db", "shop/statefulsets.apps.kruise.io/db"),
            ("ml/isvc/tagger", "ml/inferenceservice/tagger/predictor"),
            (
                "ml/inferenceservices.serving.kserve.io/a/explainer",
                "ml/inferenceservice/a/explainer",
            ),
        ] {
            assert_eq!(Resource::parse(written).unwrap().to_string(), meant);
        }
    }

    #[test]
    fn a_mistake_is_named() {
        for (written, says) in [
            ("web", "NAMESPACE/KIND/NAME"),
            ("shop/deployment/web/predictor", "NAMESPACE/KIND/NAME"),
            ("shop/rollout/web", "PLURAL.GROUP"),
            ("shop/daemonset/logs", "not a kind that can be scaled"),
            ("shop/deployment/..", "lower-case"),
            ("shop/deployment/web?watch=true", "lower-case"),
            ("ml/isvc/tagger/worker", "predictor, transformer or explainer"),
        ] {
            let why = Resource::parse(written).unwrap_err();
            assert!(why.contains(says), "{written}: {why}");
        }
    }

    #[test]
    fn an_object_stays_in_its_namespace() {
        let read = |text| Resource::parse_in("shop", text).map(|it| it.to_string());
        assert_eq!(read("deploy/web").unwrap(), "shop/deployment/web");
        assert_eq!(read("shop/deploy/web").unwrap(), "shop/deployment/web");
        assert_eq!(read("isvc/rs/explainer").unwrap(), "shop/inferenceservice/rs/explainer");
        assert!(read("bank/deploy/web").unwrap_err().contains("only its own namespace"));
        assert!(read("web").unwrap_err().contains("is KIND/NAME, such as `deployment/web`"));
    }
}
