//! `cargo xtask bench kubernetes`: the processor time of an evaluation, ours and then the HPA
//! controller's, on the same Deployments. It is here for the rig, and is in no suite.

use std::process::Command;
use std::thread::{scope, sleep};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::kubernetes::app::{App, GIB, utilization};
use crate::kubernetes::cluster::Cluster;
use crate::kubernetes::standin::running;
use crate::namespace::isolated;
use crate::support::server::Server;
use crate::wait::wait_for;

const TARGETS: usize = 500;
const PODS: u32 = 2;
const TICK: Duration = Duration::from_secs(5);
const WARM_UP: Duration = Duration::from_secs(15);
/// The journal does some of its work once a minute.
const WINDOW: Duration = Duration::from_secs(60);

#[test]
#[ignore = "a benchmark: run `cargo xtask bench kubernetes`"]
fn measure() {
    isolated("kubernetes_bench::measure", |folder| {
        let cluster = &Cluster::start(folder);
        let kubeconfig = cluster.install_chart("trimtab", &json!({}));
        cluster.namespace("bench");
        cluster.standin.freeze();
        let names: Vec<_> = (0..TARGETS).map(|number| format!("app-{number}")).collect();
        let apps = in_parallel(&names, |name| with_pods(cluster, name));

        let settings = json!({ "metrics": [utilization("cpu", 50), utilization("memory", 50)] });
        println!("{TARGETS} Deployments of {PODS} pods, on cpu and memory, every {TICK:?}");
        let ours = trimtab(cluster, &kubeconfig, &apps, &settings);
        let theirs = hpa(cluster, &apps, &settings);
        println!("ratio: {:.3}", ours.div_duration_f64(theirs));
    });
}

fn in_parallel<T: Sync, R: Send>(items: &[T], act: impl Fn(&T) -> R + Sync) -> Vec<R> {
    scope(|threads| {
        let act = &act;
        let part = |part| threads.spawn(move || <[T]>::iter(part).map(act).collect::<Vec<_>>());
        let parts: Vec<_> = items.chunks(TARGETS / 20).map(part).collect();
        parts.into_iter().flat_map(|part| part.join().unwrap()).collect()
    })
}

/// The Deployment controller would take minutes to make this many pods.
fn with_pods<'a>(cluster: &'a Cluster, name: &str) -> App<'a> {
    let app = App::create(cluster, "bench", name, PODS);
    let mut pod = cluster.get(&app.path())["spec"]["template"].take();
    for number in 0..PODS {
        let (pods, pod_name) = ("/api/v1/namespaces/bench/pods", format!("{name}-{number}"));
        pod["metadata"]["name"] = pod_name.as_str().into();
        cluster.create(pods, &pod);
        cluster.patch(&format!("{pods}/{pod_name}/status"), &running(true));
        cluster.standin.add_pod("bench", name, pod_name);
    }
    app.load("cpu", 0.25 * f64::from(PODS));
    app.load("memory", 0.3 * GIB * f64::from(PODS));
    app
}

/// User and system time, of all threads.
fn processor_time(process: u32) -> Duration {
    let stat = std::fs::read_to_string(format!("/proc/{process}/stat")).unwrap();
    let fields = stat.rsplit_once(')').unwrap().1.split_whitespace();
    let ticks: u64 = fields.skip(11).take(2).map(|field| field.parse::<u64>().unwrap()).sum();
    Duration::from_secs(ticks) / rustix::param::clock_ticks_per_second() as u32
}

fn resident(process: u32) -> String {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).unwrap();
    format!("{} MiB", line.trim_end_matches("kB").trim().parse::<u64>().unwrap() / 1024)
}

/// Processor time, and wall time.
fn observe(process: u32) -> (Duration, Duration) {
    let (began, before) = (Instant::now(), processor_time(process));
    sleep(WINDOW);
    (processor_time(process) - before, began.elapsed())
}

fn report(
    who: &str,
    evaluations: f64,
    (spent, wall): (Duration, Duration),
    memory: &str,
) -> Duration {
    let (each, period) = (spent.div_f64(evaluations), wall.div_f64(evaluations / TARGETS as f64));
    println!("{who}: {each:.1?} an evaluation, each target every {period:.1?}, {memory} resident");
    each
}

fn trimtab(cluster: &Cluster, kubeconfig: &str, apps: &[App<'_>], settings: &Value) -> Duration {
    let mut scalers: Vec<_> = apps.iter().map(|app| app.scaler(settings)).collect();
    scalers.iter_mut().for_each(|scaler| scaler["tick"] = format!("{}s", TICK.as_secs()).into());
    let platforms = json!({ "kubernetes": { "kubernetes": { "kubeconfig": kubeconfig } } });
    let config = json!({ "platforms": platforms, "scalers": scalers });
    let (config, data) =
        (cluster.write("bench.yaml", config.to_string()), cluster.folder.join("data"));
    let mut command = Command::new(std::env::var_os("TRIMTAB_BENCH_BINARY").expect("run by xtask"));
    let mut server =
        Server::start(command.args(["serve", "--config", &config, "--data-dir"]).arg(&data));
    sleep(WARM_UP);
    let (times, memory) = (observe(server.id()), resident(server.id()));
    assert_eq!(server.stop(), Some(0));
    // A target or a metric that could not be read would be cheap, and would be logged.
    assert!(!server.log().contains("WARN") && !server.log().contains("ERROR"));

    let journal = rusqlite::Connection::open(data.join("journal.db")).unwrap();
    let sql = "SELECT count(DISTINCT scaler), sum(ticks), sum(missed), sum(faults) FROM summaries";
    let [scalers, ticks, missed, faults]: [u32; 4] = journal
        .query_row(sql, [], |row| Ok([row.get(0)?, row.get(1)?, row.get(2)?, row.get(3)?]))
        .unwrap();
    assert_eq!((scalers as usize, faults), (TARGETS, 0));
    println!("trimtab: {ticks} ticks from start to stop, and {missed} missed");
    // As if every miss was in the window.
    let evaluations = TARGETS as f64 * times.1.div_duration_f64(TICK) - f64::from(missed);
    report("trimtab", evaluations, times, &memory)
}

fn hpa(cluster: &Cluster, apps: &[App<'_>], settings: &Value) -> Duration {
    in_parallel(apps, |app| app.autoscale(settings.clone()));
    let period = format!("--horizontal-pod-autoscaler-sync-period={}s", TICK.as_secs());
    let manager = cluster.controller_manager("horizontalpodautoscaling", &[&period]);
    let evaluations = || -> Result<f64, String> {
        let page = cluster.page("https://localhost:10257/metrics")?;
        let counts = page.lines().filter(|line| {
            line.starts_with("horizontal_pod_autoscaler_controller_reconciliations_total")
                && line.contains("error=\"none\"")
        });
        Ok(counts.map(|line| line.rsplit_once(' ').unwrap().1.parse::<f64>().unwrap()).sum())
    };
    // The first round writes every status.
    let before = wait_for("the HPA's first round", || {
        evaluations()
            .and_then(|done| (done > 1.1 * TARGETS as f64).then_some(done).ok_or(done.to_string()))
    });
    let times = observe(manager.id());
    report("HPA controller", evaluations().unwrap() - before, times, &resident(manager.id()))
}
