//! A real control plane on loopback. It has no nodes: `standin` plays their part.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;
use std::time::Duration;

use reqwest::{Certificate, Method};
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use super::standin::{self, Standin};
use crate::support::{Ran, in_repository};
use crate::wait::wait_for;

const SERVER: &str = "https://localhost:6443";
const ADMIN_TOKEN: &str = "the-tests-own";

/// `ca`, `certificate` or `key`, for localhost.
pub fn pem(name: &str) -> String {
    in_repository(&format!("host/platforms/src/http/localhost/{name}.pem")).display().to_string()
}

/// Dropping it is `kill -9`.
pub struct Process(Child);

impl Process {
    pub fn start(command: &mut Command, log: PathBuf) -> Self {
        let log = File::options().create(true).append(true).open(log).unwrap();
        command.stdin(Stdio::null()).stdout(log.try_clone().unwrap()).stderr(log);
        Self(command.spawn().unwrap())
    }

    pub fn id(&self) -> u32 {
        self.0.id()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

/// The administrator's client.
#[derive(Clone)]
pub struct Admin(reqwest::Client);

impl Admin {
    pub async fn text(&self, method: Method, url: &str, body: &Value) -> Result<String, String> {
        let format = if method == Method::PATCH { "merge-patch+json" } else { "json" };
        let mut request = self.0.request(method, url).bearer_auth(ADMIN_TOKEN);
        if !body.is_null() {
            request = request.header("content-type", format!("application/{format}")).json(body);
        }
        let reply = request.send().await.map_err(|error| error.to_string())?;
        let (status, text) = (reply.status(), reply.text().await.map_err(|it| it.to_string())?);
        if status.is_success() { Ok(text) } else { Err(format!("{url}: {status}: {text}")) }
    }

    pub async fn call(&self, method: Method, path: &str, body: &Value) -> Result<Value, String> {
        let text = self.text(method, &format!("{SERVER}{path}"), body).await?;
        Ok(serde_json::from_str(&text).unwrap_or_default())
    }
}

pub struct Cluster {
    pub folder: PathBuf,
    pub standin: Standin,
    admin: Admin,
    api_server: Mutex<Option<Process>>,
    _etcd: Process,
    runtime: Runtime,
}

/// With no settings but the test's own.
fn tool(folder: &Path, name: &str) -> Command {
    let tools = std::env::var_os("TRIMTAB_E2E_KUBERNETES").expect("run `cargo xtask e2e`");
    let mut command = Command::new(Path::new(&tools).join(name));
    command.env_clear().env("HOME", folder).env("KUBECONFIG", folder.join("admin.kubeconfig"));
    command.current_dir(folder);
    command
}

impl Cluster {
    pub fn start(folder: &Path) -> Self {
        trimtab_platforms::http::use_ring();
        let mut etcd = tool(folder, "etcd");
        etcd.args([
            "--data-dir=etcd",
            "--unsafe-no-fsync",
            "--listen-client-urls=http://127.0.0.1:2379",
            "--advertise-client-urls=http://127.0.0.1:2379",
            "--listen-peer-urls=http://127.0.0.1:2380",
            "--initial-advertise-peer-urls=http://127.0.0.1:2380",
            "--initial-cluster=default=http://127.0.0.1:2380",
        ]);
        let authority = Certificate::from_pem(&fs::read(pem("ca")).unwrap()).unwrap();
        let client = reqwest::Client::builder().tls_certs_only([authority]).no_proxy();
        let admin = Admin(client.timeout(Duration::from_secs(60)).build().unwrap());
        let runtime = Runtime::new().unwrap();
        let cluster = Self {
            folder: folder.into(),
            standin: Standin::start(&runtime, admin.clone()),
            admin,
            api_server: Mutex::default(),
            _etcd: Process::start(&mut etcd, folder.join("etcd.log")),
            runtime,
        };
        cluster.write("tokens.csv", format!("{ADMIN_TOKEN},admin,1,system:masters\n"));
        cluster.kubeconfig("admin", ADMIN_TOKEN);
        cluster.start_api_server();
        cluster.register_metrics_apis();
        cluster
    }

    pub fn start_api_server(&self) {
        let mut command = self.tool("kube-apiserver");
        command.args([
            "--etcd-servers=http://127.0.0.1:2379",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=127.1.0.0/24",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            "--disable-admission-plugins=ServiceAccount",
            "--cert-dir=.",
        ]);
        command.args(["--service-account-issuer", SERVER]).args(serving_certificate());
        command.args(["--service-account-key-file", &pem("certificate")]);
        command.args(["--service-account-signing-key-file", &pem("key")]);
        let process = Process::start(&mut command, self.folder.join("apiserver.log"));
        *self.api_server.lock().unwrap() = Some(process);
        wait_for("the API server", || self.try_get("/readyz"));
    }

    pub fn kill_api_server(&self) {
        self.api_server.lock().unwrap().take();
    }

    fn register_metrics_apis(&self) {
        let service = json!({
            "metadata": { "name": "standin" },
            "spec": { "type": "ExternalName", "externalName": "127.0.0.1" },
        });
        self.create("/api/v1/namespaces/kube-system/services", &service);
        for (group, version) in standin::APIS {
            let spec = json!({
                "group": group,
                "version": version,
                "groupPriorityMinimum": 100,
                "versionPriority": 100,
                "insecureSkipTLSVerify": true,
                "service": { "namespace": "kube-system", "name": "standin", "port": standin::PORT },
            });
            let api = json!({ "metadata": { "name": format!("{version}.{group}") }, "spec": spec });
            self.create("/apis/apiregistration.k8s.io/v1/apiservices", &api);
        }
        for (group, version) in standin::APIS {
            wait_for(group, || self.try_get(&format!("/apis/{group}/{version}")));
        }
    }

    pub fn controller_manager(&self, controllers: &str, flags: &[&str]) -> Process {
        let mut command = self.tool("kube-controller-manager");
        command.args([
            "--kubeconfig=admin.kubeconfig",
            "--bind-address=127.0.0.1",
            "--leader-elect=false",
            "--flex-volume-plugin-dir=flex",
            "--authorization-always-allow-paths=/healthz,/metrics",
            "--kube-api-qps=1000",
            "--kube-api-burst=1000",
        ]);
        command.args(["--controllers", controllers]).args(serving_certificate()).args(flags);
        Process::start(&mut command, self.folder.join("controller-manager.log"))
    }

    pub fn scheduler(&self) -> Process {
        let mut command = self.tool("kube-scheduler");
        command.args(["--kubeconfig=admin.kubeconfig", "--leader-elect=false", "--secure-port=0"]);
        Process::start(&mut command, self.folder.join("scheduler.log"))
    }

    /// Runs Helm on the chart, in the namespace `release`.
    pub fn helm(&self, release: &str, values: &Value, arguments: &[&str]) -> Ran {
        let values = self.write(&format!("{release}.values"), values.to_string());
        let mut helm = self.tool("helm");
        helm.args(arguments).arg(in_repository("deploy/helm/trimtab"));
        helm.args(["--namespace", release, "--values", &values]);
        Ran::of(helm.args(["--set", "image.repository=trimtab"]))
    }

    /// Renders the chart into the cluster, and returns a kubeconfig with its service account's rights.
    pub fn install_chart(&self, release: &str, values: &Value) -> String {
        let helm = |arguments: &[&str]| self.helm(release, values, arguments).exits(0).stdout;
        helm(&["lint", "--strict"]);
        // Its pod is refused there unless it is as unprivileged as a pod can be.
        let labels = json!({ "pod-security.kubernetes.io/enforce": "restricted" });
        let namespace = json!({ "metadata": { "name": release, "labels": labels } });
        self.create("/api/v1/namespaces", &namespace);
        self.apply(release, &helm(&["template", "--include-crds", "trimtab"])).exits(0);
        let path = format!("/api/v1/namespaces/{release}/serviceaccounts/trimtab/token");
        let token = self.create(&path, &json!({ "spec": {} }));
        self.kubeconfig(release, token["status"]["token"].as_str().unwrap())
    }

    fn kubeconfig(&self, name: &str, token: &str) -> String {
        let kubeconfig = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": name,
            "contexts": [{ "name": name, "context": { "cluster": "test", "user": name } }],
            "clusters": [{ "name": "test", "cluster": { "server": SERVER, "certificate-authority": pem("ca") } }],
            "users": [{ "name": name, "user": { "token": token } }],
        });
        self.write(&format!("{name}.kubeconfig"), kubeconfig.to_string())
    }

    fn tool(&self, name: &str) -> Command {
        tool(&self.folder, name)
    }

    pub fn kubectl(&self, arguments: &[&str]) -> Ran {
        Ran::of(self.tool("kubectl").args(arguments))
    }

    /// `kubectl apply`, of a file with this name.
    pub fn apply(&self, name: &str, manifest: &str) -> Ran {
        self.kubectl(&["apply", "-f", &self.write(&format!("{name}.manifest"), manifest)])
    }

    /// Returns the file's path.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        fs::write(self.folder.join(name), content).unwrap();
        self.folder.join(name).display().to_string()
    }

    pub fn page(&self, url: &str) -> Result<String, String> {
        self.runtime.block_on(self.admin.text(Method::GET, url, &Value::Null))
    }

    pub fn try_get(&self, path: &str) -> Result<Value, String> {
        self.runtime.block_on(self.admin.call(Method::GET, path, &Value::Null))
    }

    #[track_caller]
    fn call(&self, method: Method, path: &str, body: &Value) -> Value {
        self.runtime.block_on(self.admin.call(method, path, body)).unwrap()
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        self.try_get(path).unwrap()
    }

    #[track_caller]
    pub fn create(&self, path: &str, object: &Value) -> Value {
        self.call(Method::POST, path, object)
    }

    #[track_caller]
    pub fn patch(&self, path: &str, patch: &Value) {
        self.call(Method::PATCH, path, patch);
    }

    #[track_caller]
    pub fn delete(&self, path: &str) {
        self.call(Method::DELETE, path, &Value::Null);
    }

    pub fn namespace(&self, name: &str) {
        self.create("/api/v1/namespaces", &json!({ "metadata": { "name": name } }));
    }
}

fn serving_certificate() -> [String; 4] {
    ["--tls-cert-file".into(), pem("certificate"), "--tls-private-key-file".into(), pem("key")]
}
