//! One of a ScaledObject's `triggers`.

use serde_json::json;

use super::{adapter, cron, queues};
use crate::Result;
use crate::field::Field;
use crate::goal::{Goal, MetricTarget};
use crate::object::Object;
use crate::reading::{Reading, Source};
use crate::workload::Workload;

pub const CREDENTIALS: &str = "give the source its credentials, such as `token_file`";
/// A header or parameter is copied only if its name has one of these. Any other may be a secret.
const HARMLESS: [&str; 8] =
    ["orgid", "tenant", "namespace", "dedup", "partial_response", "extra_", "nocache", "accept"];

pub struct Trigger<'a> {
    pub field: Field<'a>,
    pub index: usize,
    pub kind: String,
    pub name: Option<String>,
    pub metadata: Field<'a>,
}

/// A trigger that one of our sources reads.
pub struct Measured<'a> {
    pub reading: Reading,
    pub goal: Field<'a>,
    pub default_goal: Option<f64>,
    pub activation: Field<'a>,
    /// A second value that keeps the workload active, though it does not size it.
    pub also_wakes: Option<Reading>,
}

impl<'a> Measured<'a> {
    /// The keys are those of the goal and of the activation threshold.
    pub fn new(
        reading: Reading,
        metadata: &Field<'a>,
        keys: [&str; 2],
        default_goal: Option<f64>,
    ) -> Self {
        let [goal, activation] = keys.map(|key| metadata.get(key));
        Self { reading, goal, default_goal, activation, also_wakes: None }
    }
}

impl<'a> Trigger<'a> {
    pub fn new((index, field): (usize, Field<'a>)) -> Result<Self> {
        // It only spares the trigger's server some requests.
        field.get("useCachedMetrics").skip();
        Ok(Self {
            kind: field.clone().map()?.get("type").required()?,
            name: field.get("name").text()?,
            metadata: field.get("metadata").map()?,
            index,
            field,
        })
    }

    pub fn is_resource(&self) -> bool {
        matches!(&*self.kind, "cpu" | "memory")
    }

    pub fn add_resource(&self, workload: &mut Workload<'_>) -> Result<()> {
        let named = self.field.get("metricType").or_same(self.metadata.get("type"))?;
        let (at, container) = (self.metadata.get("value"), self.metadata.get("containerName"));
        let aim = MetricTarget::read(&named.required()?, &named, &at)?;
        workload.goals.add(Goal::resource(&self.kind, container.text()?, aim, &at), &at)
    }

    /// It reports nothing, so that a caller can still choose to read through KEDA.
    pub fn has_own_source(&self, object: &Object<'_>) -> bool {
        let metadata = self.metadata.value;
        let has = |key: &str| metadata.get(key).is_some();
        let is_readable = match &*self.kind {
            "prometheus" => true,
            "redis" => has("listName"),
            "redis-streams" => has("stream"),
            "aws-sqs-queue" => has("queueURL"),
            "rabbitmq" => {
                has("queueName") && queues::rabbitmq_figure(metadata["mode"].as_str()).is_some()
            }
            _ => false,
        };
        is_readable && !object.through_keda
    }

    pub fn add(
        &self,
        object: &Object<'_>,
        keda_stays: bool,
        workload: &mut Workload<'_>,
    ) -> Result<()> {
        if self.kind == "cron" && cron::add(self, workload)? {
            return Ok(());
        }
        if self.has_own_source(object) {
            return self.add_measured(workload);
        }
        if keda_stays {
            return adapter::add(self, object, workload);
        }
        let why = format!(
            "only KEDA reads `{}` triggers, and KServe would delete its ScaledObject",
            self.kind
        );
        workload.lose(&self.field, &why);
        Ok(())
    }

    /// With this amount, if none is written.
    pub fn aim(&self, goal: &Field<'_>, default: Option<f64>) -> Result<MetricTarget> {
        let named = self.field.get("metricType");
        MetricTarget::external(
            &named,
            goal.number()?.or(default).ok_or_else(|| goal.absent())?,
            goal,
        )
    }

    fn add_measured(&self, workload: &mut Workload<'_>) -> Result<()> {
        let Measured { reading, goal: at, default_goal, activation, also_wakes } =
            self.measured()?;
        let old_name = self.metadata.get("metricName").text()?;
        let name = self.name.clone().or(old_name).unwrap_or(self.kind.clone());
        let activation = activation.number()?.unwrap_or(0.0);
        let goal = Goal::custom("External", &name, reading, self.aim(&at, default_goal)?, &at);
        workload.goals.add(Goal { activation, ..goal }, &at)?;
        also_wakes.map_or(Ok(()), |reading| {
            // A goal so high that it never asks for a second replica.
            let aim = MetricTarget::each(1e9);
            let goal = Goal::custom("External", &format!("{name}-backlog"), reading, aim, &at);
            workload.goals.add(Goal { activation, ..goal }, &at)
        })
    }

    pub fn measured(&self) -> Result<Measured<'a>> {
        let mut measured = match &*self.kind {
            "prometheus" => prometheus(&self.metadata)?,
            _ => queues::read(&self.kind, &self.metadata)?,
        };
        let readings = [&mut measured.reading].into_iter().chain(&mut measured.also_wakes);
        for source in readings.filter_map(|reading| reading.source.as_mut()) {
            self.report_credentials(source)?;
        }
        Ok(measured)
    }

    fn report_credentials(&self, source: &mut Source) -> Result<()> {
        let is_signed = source.config.get("aws").is_some();
        let remedy = match (&*self.kind, is_signed) {
            (_, true) => {
                "give the controller's pod an IAM role that may read it, or the source `aws.access_key_id`"
            }
            ("prometheus", _) => CREDENTIALS,
            _ => "give the source its `username` and `password_file`",
        };
        let remedy = format!("{remedy}, or import with --through-keda");
        let is_secret = |key: &&str| {
            let starts = [
                "auth",
                "username",
                "password",
                "identityOwner",
                "awsAccess",
                "awsSecret",
                "awsRole",
                "awsSession",
            ];
            starts.iter().any(|start| key.starts_with(start))
        };
        let secrets = self.metadata.keys().filter(is_secret).map(|key| self.metadata.get(key));
        let secrets = secrets.chain([self.field.get("authenticationRef")]);
        for secret in secrets.filter(Field::is_set) {
            if is_signed {
                secret.skip()
            } else {
                secret.leave(&remedy)
            }
            source.owner.get_or_insert(secret.namespace().into());
        }
        if is_signed {
            self.field.change(format!("requests are signed for AWS: {remedy}"));
        }
        if self.metadata.get("unsafeSsl").flag(false)? {
            self.metadata
                .get("unsafeSsl")
                .leave("certificates are always checked; set the source's `ca_file`");
        }
        let timeout = self.metadata.get("timeout");
        if let Some(text) = timeout.text()?.filter(|text| text != "0") {
            let is_millis = text.chars().all(|c| c.is_ascii_digit());
            source.config["timeout"] = if is_millis { text + "ms" } else { text }.into();
        }
        Ok(())
    }
}

fn prometheus<'a>(metadata: &Field<'a>) -> Result<Measured<'a>> {
    let query = metadata.get("query");
    let mut reading = Reading::prometheus(&metadata.get("serverAddress"), &query)?;
    if metadata.get("ignoreNullValues").flag(true)? {
        reading = reading.with_kedas_zeros(&query);
    }
    let source = reading.source.get_or_insert_with(Source::unknown_prometheus);
    for (key, into) in [("customHeaders", "headers"), ("queryParameters", "params")] {
        let field = metadata.get(key);
        for pair in field.text()?.iter().flat_map(|it| it.split(',')) {
            let malformed = || field.error(format!("`{}` must be NAME=VALUE pairs", field.key()));
            let (name, value) = pair.split_once('=').ok_or_else(malformed)?;
            let has = |word: &&str| name.to_lowercase().contains(word);
            if HARMLESS.iter().any(has) && !["key", "token", "secret"].iter().any(has) {
                source.config[into][name.trim()] = value.trim().into();
            } else {
                field.change(format!("`{}` is not carried over, as it may be a secret: add it to the source's `{into}` or `header_files`", name.trim()));
                source.owner.get_or_insert(field.namespace().into());
            }
        }
    }
    for (key, into, name) in
        [("namespace", "params", "namespace"), ("cortexOrgID", "headers", "X-Scope-OrgID")]
    {
        if let Some(value) = metadata.get(key).text()? {
            source.config[into][name] = value.into();
        }
    }
    if let Some(region) = metadata.get("awsRegion").text()? {
        source.config["aws"] = json!({ "region": region });
    }
    Ok(Measured::new(reading, metadata, ["threshold", "activationThreshold"], None))
}
