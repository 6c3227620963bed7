use std::f64::consts::TAU;

use clap::Parser;
use serde_json::json;
use trimtab_harness::tune::{Plan, search};

use super::*;

const SHORT_WARM_UP: Span = Span::minutes(30);

fn args(words: &[&str]) -> Args {
    match crate::Task::parse_from(["xtask", "quality"].iter().chain(words)) {
        crate::Task::Quality(args) => args,
        _ => unreachable!("the task was named"),
    }
}

/// Three hours of waves and bursts, with a quiet spell. It starts and ends between ticks.
fn generated(bucket_s: i64, spike: f64) -> Input {
    let rate = |bucket: i64| {
        let second = bucket * bucket_s;
        let wave = |period: f64| (TAU * second as f64 / period).sin();
        match second {
            1200..1500 => 0.0,
            7200..7320 => 100.0 * spike,
            _ => 100.0 + 50.0 * wave(5000.0) + 20.0 * wave(710.0) + (bucket * 7919 % 23) as f64,
        }
    };
    let rates = (0..=10_800 / bucket_s).map(rate);
    let trace = Trace::from_rates(1_772_409_607_000, bucket_s * 1000, rates);
    Input { name: "waves.csv".into(), sha256: format!("{bucket_s} {spike}"), trace }
}

/// The starts, and settings from all over the space that a search came by.
fn agrees_with_its_policy<B: Baseline>() -> Result<()> {
    let policy: Arc<dyn Policy> = Sandbox::trusting()?.load(B::NAME, Path::new(""))?;
    for ((seed, start), (bucket_s, start_up_s)) in
        (0..).zip(B::starts()).zip([(60, 60), (7, 300), (20, 60)])
    {
        let trace = generated(bucket_s, 4.0).trace;
        let case = Case::new(&trace, Span::seconds(start_up_s), SHORT_WARM_UP)?;
        let tape = Tape::new(&case.simulation);
        let plan = Plan { objective: 0.05, budget: 56, seed, width: 16 };
        let space = case::space::<B>(serde_json::from_value(start)?, false);
        let trials = search(&space, plan, &|knobs| Ok(case::read::<B>(knobs).replay(&tape)));
        for trial in trials.iter().step_by(8) {
            let baseline = case::read::<B>(&trial.settings);
            let (model, real) = (baseline.replay(&tape), case.run_baseline(&policy, &baseline)?);
            let error = (model.cost / real.cost - 1.0).abs() + (model.missed - real.missed).abs();
            assert!(error < 1e-9, "{model:?} against {real:?}");
        }
    }
    Ok(())
}

#[test]
fn the_model_of_the_hpa_agrees_with_it() -> Result<()> {
    agrees_with_its_policy::<Hpa>()
}

#[test]
fn the_model_of_knative_agrees_with_it() -> Result<()> {
    agrees_with_its_policy::<Knative>()
}

#[test]
fn the_model_of_ray_serve_agrees_with_it() -> Result<()> {
    agrees_with_its_policy::<RayServe>()
}

#[test]
fn baselines_land_on_the_objective_and_can_be_used_again() -> Result<()> {
    let (input, folder) = (generated(60, 1.0), tempfile::tempdir()?);
    let line = Judge::new(&args(&["-", "--budget", "200"]), SHORT_WARM_UP)?.line(&input, 60)?;
    let printed = serde_json::to_value(&line)?;
    for name in ["hpa", "knative", "ray-serve"] {
        let missed = printed[name]["missed"].as_f64().context("no `missed`")?;
        assert!((0.0095..=0.01).contains(&missed), "{printed}");
    }
    assert_eq!(printed["clairvoyant"]["missed"], json!(0.0));
    let best = line.hpa.cost.min(line.knative.cost).min(line.ray_serve.cost);
    let cost = printed["forecast"]["cost"].as_f64().context("no `cost`")?;
    assert_eq!(printed["comparison"]["saving"], json!(1.0 - cost / best));
    assert!(line::table(std::slice::from_ref(&line)).contains("on 1 of 1 lines"));

    let saved = folder.path().join("saved.jsonl");
    std::fs::write(&saved, printed.to_string())?;
    let again = args(&["-", "--budget", "50", "--baselines", &saved.to_string_lossy()]);
    let again = Judge::new(&again, SHORT_WARM_UP)?;
    assert_eq!(again.line(&input, 60)?, line);
    assert_eq!(again.line(&input, 300)?.budget, 50);

    let mut altered = printed;
    altered["ray-serve"]["cost"] = json!(1.0);
    std::fs::write(&saved, altered.to_string())?;
    let rerun = args(&["-", "--rerun", "--baselines", &saved.to_string_lossy()]);
    assert_eq!(Judge::new(&rerun, SHORT_WARM_UP)?.line(&input, 60)?, line);
    Ok(())
}

#[test]
fn with_only_windows_the_other_settings_keep_their_defaults() -> Result<()> {
    let judge = Judge::new(&args(&["-", "--budget", "100", "--only-windows"]), SHORT_WARM_UP)?;
    let printed = serde_json::to_value(judge.line(&generated(60, 1.0), 60)?)?;
    let down = &printed["hpa"]["settings"]["behavior"]["scaleDown"];
    assert_eq!((&down["tolerance"], &down["policies"][0]["value"]), (&json!(0.1), &json!(100)));
    assert_ne!(down["stabilizationWindowSeconds"], json!(300));
    assert_eq!(printed["knative"]["settings"]["max_scale_down_rate"], json!(2.0));
    assert_eq!(printed["ray-serve"]["settings"]["upscaling_factor"], json!(1.0));
    Ok(())
}

#[test]
fn where_no_baseline_meets_the_objective_the_line_is_not_averaged() -> Result<()> {
    let judge = Judge::new(&args(&["-", "--budget", "50"]), SHORT_WARM_UP)?;
    let line = judge.line(&generated(60, 1000.0), 300)?;
    let comparison = line.comparison.as_ref().context("no comparison")?;
    let least = line.hpa.missed.min(line.knative.missed).min(line.ray_serve.missed);
    assert!(least > OBJECTIVE && !comparison.in_average, "{line:?}");
    assert_eq!(comparison.at_missed, least);
    let table = line::table(&[line]);
    assert!(table.contains("not averaged") && !table.contains("on average"), "{table}");
    Ok(())
}

#[test]
fn a_short_trace_is_named_and_left_out() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let write = |name: &str, hours: u32| -> Result<String> {
        let rows =
            (0..hours).map(|hour| format!("{},{}\n", 1_772_409_600 + hour * 3600, 9 + hour % 5));
        let path = folder.path().join(name);
        std::fs::write(&path, format!("time,requests\n{}", rows.collect::<String>()))?;
        Ok(path.to_string_lossy().into_owned())
    };
    let (week, longer) = (write("week.csv", 168)?, write("longer.csv", 216)?);
    let error = read_traces(&args(&[&week]), false).err().context("it was accepted")?.to_string();
    assert!(error.starts_with("week.csv is too short: it is 7d long"), "{error}");
    let inputs = read_traces(&args(&[&week, &longer]), false)?;
    assert_eq!(inputs.iter().map(|input| &*input.name).collect::<Vec<_>>(), ["longer.csv"]);
    Ok(())
}
