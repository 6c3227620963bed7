//! A Ray Serve config: a scaler for each deployment that has autoscaling.

use std::time::Duration;

use serde_json::json;
use trimtab_core::Span;
use trimtab_core::spec::{MetricSpec, OverWindow, ScalerSpec, Settings, TargetSpec};

use crate::field::{Field, number};
use crate::object::is_about_scaling;
use crate::output::free_name;
use crate::{Imported, PLACEHOLDER, Result, Scaler};

const DEFAULT_POLICY: &str = "default_autoscaling_policy";
const CUSTOM_POLICY: &str =
    "port it with the Python SDK. The scaler runs Ray's default policy, as a `dry_run`";

pub fn read_service(root: &Field<'_>, imported: &mut Imported) -> Result<()> {
    let spec = root.get("spec").map()?;
    let config = spec.get("serveConfigV2");
    if !config.is_set() {
        return Err(config.absent());
    }
    let name = format!("ray-{}", plain(&root.get("metadata").get("name").required()?));
    spec.get("rayClusterConfig")
        .get("enableInTreeAutoscaling")
        .leave("it scales nodes, and stays with Ray");
    config.embedded(|config| read(&config.map()?, &name, imported))
}

pub fn read(config: &Field<'_>, platform: &str, imported: &mut Imported) -> Result<()> {
    let applications = match config.get("applications") {
        listed if listed.is_set() => listed.items()?,
        // Before Ray 2.4, a config was one application.
        _ if config.get("import_path").is_set() || config.get("deployments").is_set() => {
            vec![config.clone()]
        }
        _ => {
            config.note(
                "this document is left out: it has neither a `kind` nor Ray Serve's `applications`",
            );
            return Ok(());
        }
    };
    let platform = free_name(platform, |name| imported.platforms.contains_key(name));
    let before = imported.scalers.len();
    for application in applications {
        read_application(&application.map()?, &platform, imported)?;
    }
    config.get("target_capacity").leave("`min` and `max` are for the full capacity");
    config.report_keys(is_about_scaling);
    if imported.scalers.len() > before {
        let address = format!("http://{platform}.{PLACEHOLDER}.invalid:8265");
        imported.platforms.insert(platform.clone(), json!({ "ray_serve": { "address": address } }));
        config.note(format!("set `address` of the platform `{platform}` to Ray's dashboard, and `token_file` if Ray wants a token"));
    }
    Ok(())
}

fn read_application(
    application: &Field<'_>,
    platform: &str,
    imported: &mut Imported,
) -> Result<()> {
    let name = application.get("name").text()?.unwrap_or("default".into());
    let (policy, before) = (application.get("autoscaling_policy"), imported.scalers.len());
    policy.leave(CUSTOM_POLICY);
    let deployments = application.get("deployments").items()?;
    if deployments.is_empty() {
        application.note(format!(
            "`{name}` lists no deployments, and autoscaling that is set in code cannot be seen"
        ));
    }
    for deployment in deployments {
        if let Some(mut spec) = read_deployment(&deployment.clone().map()?, &name)? {
            spec.platform = Some(platform.into());
            spec.dry_run |= policy.is_set();
            imported.add(Scaler {
                spec,
                line: deployment.line(),
                on_kubernetes: false,
                namespace: None,
            });
        }
        deployment.report_keys(is_about_scaling);
    }
    _ = application.get("external_scaler_enabled");
    if imported.scalers.len() > before {
        application.note(format!(
            "to hand over, set `external_scaler_enabled: true` on `{name}`, and give its deployments \
             a number for `num_replicas` in place of `autoscaling_config`"
        ));
    }
    application.report_keys(is_about_scaling);
    Ok(())
}

fn read_deployment(deployment: &Field<'_>, application: &str) -> Result<Option<ScalerSpec>> {
    let name = deployment.get("name").required()?;
    let (config, replicas) =
        (deployment.get("autoscaling_config").map()?, deployment.get("num_replicas"));
    let auto = replicas.text()?.as_deref() == Some("auto");
    if !config.is_set() && !auto {
        deployment.note(format!("`{name}` has no autoscaling in this file, so it gets no scaler"));
        return Ok(None);
    }
    if !auto {
        replicas.leave("`autoscaling_config` decides the count");
    }
    for key in [
        "max_ongoing_requests",
        "max_concurrent_queries",
        "max_queued_requests",
        "max_replicas_per_node",
    ] {
        deployment.get(key).leave("Ray enforces it, so keep it there");
    }
    config.get("initial_replicas").leave("make it the deployment's `num_replicas`");

    let (max, default_max) = (config.get("max_replicas"), if auto { 100 } else { 1 });
    max.note_default(&format!("`max` is Ray's default, {default_max}"));
    let min = config.get("min_replicas").count()?.unwrap_or(1);
    let mut spec = ScalerSpec::new(&plain(&format!("{application}.{name}")), "ray-serve");
    spec.settings = settings(&config)?;
    spec.tick = span(&config.get("metrics_interval_s"))?.unwrap_or(spec.tick);
    spec.targets.push(TargetSpec {
        resource: Some(format!("{application}/{name}")),
        metrics: Some(vec![metric(&config)?]),
        ..TargetSpec::new(&name, min, max.count()?.unwrap_or(default_max))
    });
    let policy = config.either(&["policy", "_policy"])?;
    if policy.is_set() && !policy.value.to_string().contains(DEFAULT_POLICY) {
        policy.leave(CUSTOM_POLICY);
        spec.dry_run = true;
    }
    policy.skip();
    config.report_rest();
    Ok(Some(spec))
}

fn settings(config: &Field<'_>) -> Result<Settings> {
    let goal =
        config.either(&["target_ongoing_requests", "target_num_ongoing_requests_per_replica"])?;
    goal.note_default("the goal is Ray's default, 2 (Ray 2.10 and before had 1)");
    let mut settings = Settings::new();
    settings.insert("target_ongoing_requests".into(), number(goal.number()?.unwrap_or(2.0)));
    let both = config.get("smoothing_factor");
    let mut is_used = false;
    for (key, old) in [
        ("upscaling_factor", "upscale_smoothing_factor"),
        ("downscaling_factor", "downscale_smoothing_factor"),
    ] {
        let (new, old) = (config.get(key), config.get(old));
        if new.is_set() {
            old.leave(&format!("`{key}` outranks it, as in Ray"));
        }
        let own = new.or(old);
        is_used |= !own.is_set();
        settings.extend(own.or(both.clone()).number()?.map(|it| (key.into(), number(it))));
    }
    if !is_used {
        both.leave("each direction has its own factor");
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
