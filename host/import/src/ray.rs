//! A Ray Serve config: a scaler for each deployment that has autoscaling.

use std::time::Duration;

use serde_json::json;
use trimtab_core::Span;
use trimtab_core::spec::{MetricSpec, OverWindow, ScalerSpec, Settings, TargetSpec};

use crate::field::{Field, number};
use crate::object::is_about_scaling;
use crate::output::free_name;
use crate::{Imported, Options, PLACEHOLDER, Result, Scaler};

const DEFAULT_POLICY: &str = "default_autoscaling_policy";
const CUSTOM_POLICY: &str =
    "port it with the Python SDK. The scaler runs Ray's default policy, as a `dry_run`";

pub fn read_service(root: &Field<'_>, options: Options<'_>, imported: &mut Imported) -> Result<()> {
    let spec = root.get("spec").map()?;
    let config = spec.get("serveConfigV2");
    if !config.is_set() {
        return Err(config.absent());
    }
    let name = format!("ray-{}", plain(&root.get("metadata").get("name").required()?));
    keep_in_ray(&spec.get("rayClusterConfig").get("enableInTreeAutoscaling"), "it scales nodes");
    config.embedded(|config| read(&config.map()?, &name, options, imported))
}

fn keep_in_ray(field: &Field<'_>, why: &str) {
    if field.is_set() {
        field.note(format!("keep `{}` in Ray: {why}", field.key()));
        field.skip();
    }
}

pub fn read(
    config: &Field<'_>,
    platform: &str,
    options: Options<'_>,
    imported: &mut Imported,
) -> Result<()> {
    let applications = match config.get("applications") {
        listed if listed.is_set() => listed.items()?,
        // Before Ray 2.4, a config was one application.
        _ if config.get("import_path").is_set() || config.get("deployments").is_set() => {
            vec![config.clone()]
        }
        _ => {
            config.note("this document has neither a `kind` nor Ray Serve's `applications`");
            return Ok(());
        }
    };
    let platform = free_name(platform, |name| imported.has_platform(name));
    let before = imported.scalers.len();
    for application in applications {
        // Ray hands over a whole application or none of it.
        match read_application(&application, &platform, options) {
            Ok(scalers) => scalers.into_iter().for_each(|scaler| imported.add(scaler)),
            Err(error) => application.fail(&error),
        }
    }
    config.get("target_capacity").leave("`min` and `max` are for the full capacity");
    config.report_keys(is_about_scaling);
    if imported.scalers.len() > before {
        config.note(format!("set `address` of the platform `{platform}` to Ray's dashboard, and `token_file` if Ray wants a token"));
    }
    Ok(())
}

fn read_application(
    application: &Field<'_>,
    platform: &str,
    options: Options<'_>,
) -> Result<Vec<Scaler>> {
    let name = application.clone().map()?.get("name").text()?.unwrap_or("default".into());
    let mut deployments = Vec::new();
    for deployment in application.get("deployments").items()? {
        deployments.push(Deployment {
            name: deployment.clone().map()?.get("name").required()?,
            options: deployment,
            is_llm: false,
        });
    }
    let has_all_models = llm_deployments(&application.get("args").map()?, &mut deployments)?;
    if deployments.is_empty() && has_all_models {
        application.note(format!(
            "`{name}` lists no deployments, and autoscaling that is set in code cannot be seen"
        ));
    }
    let policy = application.get("autoscaling_policy");
    let has_default_policy = is_default_policy(&policy);
    let (mut scalers, mut is_whole) = (Vec::new(), has_all_models && has_default_policy);
    for deployment in &deployments {
        if let Some(mut spec) = read_deployment(deployment, &name)? {
            spec.platform = Some(platform.into());
            spec.dry_run |= !has_default_policy;
            is_whole &= !spec.dry_run;
            let address = format!("http://{platform}.{PLACEHOLDER}.invalid:8265");
            let scaler = Scaler {
                spec,
                line: deployment.options.line(),
                metadata: None,
                objects: vec![application.object],
                platform: json!({ "ray_serve": { "address": address } }),
                sources: Default::default(),
            };
            scalers.push(scaler.checked(&deployment.options, options)?);
        }
        deployment.options.report_keys(is_about_scaling);
    }
    _ = application.get("external_scaler_enabled");
    if is_whole && !scalers.is_empty() {
        let ingress = match deployments.iter().any(|it| it.is_llm) {
            true => {
                "; the ingress scales by default, so give `args.ingress_deployment_config` one too"
            }
            false => "",
        };
        // Not a step, which another application's loss would take back.
        application.note(format!(
            "to hand over, set `external_scaler_enabled: true` on `{name}`, and give its deployments \
             a number for `num_replicas` in place of `autoscaling_config`{ingress}"
        ));
    }
    application.report_keys(is_about_scaling);
    Ok(scalers)
}

fn is_default_policy(policy: &Field<'_>) -> bool {
    let is_default = !policy.is_set() || policy.value.to_string().contains(DEFAULT_POLICY);
    if !is_default {
        policy.lose(format!("`{}` is left out: {CUSTOM_POLICY}", policy.key()));
    }
    policy.skip();
    is_default
}

struct Deployment<'a> {
    name: String,
    options: Field<'a>,
    is_llm: bool,
}

/// Adds those that the builders of `ray.serve.llm` make. False if a model cannot be read.
fn llm_deployments<'a>(args: &Field<'a>, deployments: &mut Vec<Deployment<'a>>) -> Result<bool> {
    let listed = args.get("llm_configs").items()?.into_iter().map(|it| ("LLMServer", it));
    let single =
        [("Prefill", "prefill_config"), ("Decode", "decode_config"), ("DPServer", "llm_config")];
    let single = single.map(|(prefix, key)| (prefix, args.get(key)));
    let mut has_all = true;
    for (prefix, model) in listed.chain(single).filter(|(_, model)| model.is_set()) {
        let id = model.get("model_loading_config").get("model_id").text()?;
        let Some(id) = id.filter(|_| prefix != "DPServer") else {
            let why = match model.value.is_string() {
                true => "it names a file; put that file's content in its place",
                false => "only a model with a `model_id` and no data parallelism is imported",
            };
            model.lose(format!("`{}` is left out: {why}", model.key()));
            has_all = false;
            continue;
        };
        let options = model.get("deployment_config").map()?;
        let name = options.get("name").text()?.unwrap_or(id.replace('/', "--").replace('.', "_"));
        let name = format!("{prefix}:{name}");
        model.note(format!("Ray 2.61 calls this deployment `{name}`; for an older Ray, check the name with `serve status`"));
        deployments.push(Deployment { name, options, is_llm: true });
    }
    Ok(has_all)
}

fn read_deployment(deployment: &Deployment<'_>, application: &str) -> Result<Option<ScalerSpec>> {
    let Deployment { name, options: deployment, is_llm } = deployment;
    let (config, replicas) =
        (deployment.get("autoscaling_config").map()?, deployment.get("num_replicas"));
    let auto = replicas.text()?.as_deref() == Some("auto");
    if !config.is_set() && !auto {
        deployment.note(format!("`{name}` has no autoscaling in this file, so it gets no scaler"));
        return Ok(None);
    }
    if !auto {
        replicas.ignore("`autoscaling_config` decides the count");
    }
    for key in [
        "max_ongoing_requests",
        "max_concurrent_queries",
        "max_queued_requests",
        "max_replicas_per_node",
    ] {
        keep_in_ray(&deployment.get(key), "Ray enforces it");
    }
    let gang = deployment.get("gang_scheduling_config");
    if let Some(size) = gang.get("gang_size").count()? {
        keep_in_ray(
            &gang,
            &format!("Trimtab reads the size there, and keeps counts to multiples of {size}"),
        );
    }
    let initial = config.get("initial_replicas");
    if initial.is_set() {
        initial.note("make `initial_replicas` the deployment's `num_replicas`");
    }

    let (max, default_max) = (config.get("max_replicas"), if auto { 100 } else { 1 });
    max.note_default(&format!("`max` is Ray's default, {default_max}"));
    let min = config.get("min_replicas").count()?.unwrap_or(1);
    let mut spec = ScalerSpec::new(&plain(&format!("{application}.{name}")), "ray-serve");
    spec.settings = settings(&config, *is_llm)?;
    spec.tick = span(&config.get("metrics_interval_s"))?.unwrap_or(spec.tick);
    spec.targets.push(TargetSpec {
        resource: Some(format!("{application}/{name}")),
        metrics: Some(vec![metric(&config)?]),
        ..TargetSpec::new(name, min, max.count()?.unwrap_or(default_max))
    });
    spec.dry_run = !is_default_policy(&config.either(&["policy", "_policy"])?);
    config.report_rest();
    Ok(Some(spec))
}

fn settings(config: &Field<'_>, is_llm: bool) -> Result<Settings> {
    let goal =
        config.either(&["target_ongoing_requests", "target_num_ongoing_requests_per_replica"])?;
    let (default, said) = match is_llm {
        true => (
            1e9,
            "the goal is Ray's default for a model, a billion, which no load reaches: set your own",
        ),
        false => (2.0, "the goal is Ray's default, 2 (before Ray 2.32 it was 1)"),
    };
    goal.note_default(said);
    let mut settings = Settings::new();
    settings.insert("target_ongoing_requests".into(), number(goal.number()?.unwrap_or(default)));
    let both = config.get("smoothing_factor");
    let mut is_used = false;
    for (key, old) in [
        ("upscaling_factor", "upscale_smoothing_factor"),
        ("downscaling_factor", "downscale_smoothing_factor"),
    ] {
        let (new, old) = (config.get(key), config.get(old));
        if new.is_set() {
            old.ignore(&format!("`{key}` outranks it, as in Ray"));
        }
        let own = new.or(old);
        is_used |= !own.is_set();
        settings.extend(own.or(both.clone()).number()?.map(|it| (key.into(), number(it))));
    }
    if !is_used {
        both.ignore("each direction has its own factor");
    }
    for key in ["upscale_delay_s", "downscale_delay_s", "downscale_to_zero_delay_s"] {
        settings.extend(config.get(key).number()?.map(|it| (key.into(), number(it))));
    }
    Ok(settings)
}

fn metric(config: &Field<'_>) -> Result<MetricSpec> {
    let function = config.get("aggregation_function");
    let over_window = match function.text()?.map(|it| it.to_lowercase()).as_deref() {
        None | Some("mean") => OverWindow::Mean,
        Some("min") => OverWindow::Min,
        Some("max") => OverWindow::Max,
        Some(_) => return Err(function.expected("mean, min or max")),
    };
    let window = span(&config.get("look_back_period_s"))?.unwrap_or(Span::seconds(30));
    Ok(MetricSpec { window, over_window, ..MetricSpec::new("ongoing_requests") })
}

fn span(seconds: &Field<'_>) -> Result<Option<Span>> {
    let convert =
        |it| Duration::try_from_secs_f64(it).map_err(|_| seconds.expected("fewer seconds"));
    Ok(seconds.number()?.map(convert).transpose()?.map(Span::from))
}

/// Ray's names may hold anything, and ours go into URLs.
fn plain(name: &str) -> String {
    let words = name.split(|c: char| !c.is_ascii_alphanumeric() && !"-_.".contains(c));
    let name = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-");
    if name.starts_with(|c: char| c.is_ascii_alphanumeric()) { name } else { format!("ray{name}") }
}
