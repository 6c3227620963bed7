//! Ray Serve.

use super::*;

#[test]
fn rays_old_keys_are_carried_over() {
    let notes = [
        "`Gateway` has no autoscaling",
        "external_scaler_enabled",
        "initial_replicas",
        "max_concurrent_queries",
    ];
    let config = imported(&input("ray-serve-old-keys"), &notes);
    let scaler = only(&config);
    let settings = json!({
        "target_ongoing_requests": 8, "upscaling_factor": 0.5, "downscaling_factor": 0.5,
        "upscale_delay_s": 120, "downscale_delay_s": 840,
    });
    assert_eq!((&scaler["policy"], &scaler["settings"]), (&json!("ray-serve"), &settings));
    assert_eq!(target(scaler), "images/Painter 1..6");
    assert_eq!(
        scaler["targets"][0]["metrics"],
        json!([{ "name": "ongoing_requests", "window": "10m" }])
    );
}

#[test]
fn a_ray_service_holds_a_config() {
    let notes = ["upscale_delay` is not carried", "Ray's default, 100", "Python SDK"];
    let config = config_of(run(&["import", &input("ray-service")]).exits(1), &notes);
    let [mango, pear] = [0, 1].map(|index| &config["scalers"][index]);
    assert_eq!(target(mango), "fruit stand/Mango 1..100");
    assert_eq!(mango["targets"][0]["metrics"][0]["over_window"], "max");
    assert_eq!((&mango["dry_run"], &pear["dry_run"]), (&Value::Null, &json!(true)));
    run(&["import", "--crd", &input("ray-service")]).exits(2).says("cannot reach Ray Serve");
}

#[test]
fn a_model_of_llm_configs_is_a_deployment() {
    let config = imported(&input("ray-llm"), &["ingress_deployment_config"]);
    assert_eq!(target(only(&config)), "chat/LLMServer:small-chat 1..8");
    assert_eq!(only(&config)["settings"]["target_ongoing_requests"], 32);

    let scratch = Scratch::new();
    let in_a_file =
        edited(&scratch, "ray-llm", "llm_configs:", "llm_configs:\n        - other.yaml");
    advises_nothing(run(&["import", &in_a_file]).exits(1).says("it names a file"));
}

#[test]
fn a_gang_stays_in_ray_where_the_platform_reads_it() {
    let config = imported(&input("ray-gang"), &["keeps counts to multiples of 4", "1 whole"]);
    assert_eq!(target(only(&config)), "llm/Model 4..16");
}
