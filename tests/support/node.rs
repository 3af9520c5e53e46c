use std::{
    fs::{self, File},
    io::Write,
    path::{Path, PathBuf},
    process::{Child, Command, Output, Stdio},
    time::Duration,
};

use reqwest::{
    Method,
    blocking::{Client, RequestBuilder},
    header::HeaderMap,
};
use rustix::process::{Pid, Signal};
use serde_json::Value;
use tempfile::TempDir;

use super::{free_ports, until};

/// The binary under test, or the one that `BINARY` names, in an environment that has none of Waybill's variables.
pub fn waybill() -> Command {
    let mut command = Command::new(std::env::var_os("BINARY").unwrap_or(env!("CARGO_BIN_EXE_waybill").into()));
    std::env::vars()
        .filter(|(name, _)| name.starts_with("WAYBILL_"))
        .for_each(|(name, _)| _ = command.env_remove(name));
    #[cfg(target_os = "linux")]
    inherit_no_files(&mut command);
    command
}

/// The mock Kafka's connections are inherited otherwise, and then stay open in a child when the mock goes down.
#[cfg(target_os = "linux")]
fn inherit_no_files(command: &mut Command) {
    unsafe extern "C" {
        safe fn close_range(first: u32, last: u32, flags: i32) -> i32;
    }
    const ON_EXEC: i32 = 4;
    let mark = || {
        close_range(3, u32::MAX, ON_EXEC);
        Ok(())
    };
    // SAFETY: between fork and exec this makes one system call, and allocates nothing.
    unsafe { std::os::unix::process::CommandExt::pre_exec(command, mark) };
}

/// A finished command.
#[derive(Debug)]
pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self { code: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }
}

impl Ran {
    #[track_caller]
    pub fn succeeded(self) -> Self {
        assert_eq!(self.code, Some(0), "{self:#?}");
        self
    }

    #[track_caller]
    pub fn failed(self) -> Self {
        assert_eq!(self.code, Some(1), "{self:#?}");
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("not JSON: {self:#?}"))
    }
}

#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
    /// Null when the text is not JSON.
    pub json: Value,
}

impl Answer {
    pub fn try_to(request: RequestBuilder) -> reqwest::Result<Self> {
        let response = request.send()?;
        let (status, headers, text) = (response.status().as_u16(), response.headers().clone(), response.text()?);
        Ok(Self { status, headers, json: serde_json::from_str(&text).unwrap_or_default(), text })
    }

    #[track_caller]
    pub fn to(request: RequestBuilder) -> Self {
        Self::try_to(request).unwrap()
    }

    #[track_caller]
    pub fn expect(self, status: u16) -> Value {
        assert_eq!(self.status, status, "{}", self.text);
        self.json
    }
}

/// One Waybill in a temporary folder. It keeps its port and data over restarts, and is killed when dropped.
pub struct Node {
    pub url: String,
    pub admin_token: String,
    pub http: Client,
    /// Variables for the server and for commands.
    pub environment: Vec<(String, String)>,
    port: u16,
    folder: TempDir,
    server: Option<Child>,
}

impl Node {
    /// Not started yet. `settings` is TOML that follows `listen`.
    pub fn new(settings: &str) -> Self {
        let (port, http) =
            (free_ports(1), Client::builder().no_proxy().timeout(Duration::from_secs(90)).build().unwrap());
        let (url, folder) = (format!("http://127.0.0.1:{port}"), tempfile::tempdir().unwrap());
        let node = Self { url, admin_token: String::new(), http, environment: Vec::new(), port, folder, server: None };
        node.configure(settings);
        node
    }

    /// Started, with a catalog applied over the API.
    #[track_caller]
    pub fn serving(settings: &str, catalog: &str) -> Self {
        let mut node = Self::new(settings);
        node.start();
        node.apply(catalog).expect(200);
        node
    }

    pub fn configure(&self, settings: &str) {
        self.write("config.toml", &format!("listen = \"127.0.0.1:{}\"\n{settings}\n", self.port));
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, text: &str) -> PathBuf {
        let file = self.path(name);
        fs::create_dir_all(file.parent().unwrap()).and_then(|()| fs::write(&file, text)).unwrap();
        file
    }

    pub fn command(&self) -> Command {
        let mut command = waybill();
        command.current_dir(self.folder.path()).envs(self.environment.iter().cloned());
        command
    }

    /// Returns once it is serving.
    #[track_caller]
    pub fn start(&mut self) {
        let starts = |node: &Self| node.log().matches("listening on").count();
        let (before, log) = (starts(self), File::options().create(true).append(true).open(self.path("log")).unwrap());
        let mut server =
            self.command().stdin(Stdio::null()).stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap();
        until("Waybill to start", || starts(self) > before || server.try_wait().unwrap().is_some());
        self.server = Some(server);
        assert!(starts(self) > before, "Waybill exited:\n{}", self.log());
        self.admin_token = fs::read_to_string(self.path("data/admin.token")).unwrap().trim().into();
    }

    pub fn pid(&self) -> u32 {
        self.server.as_ref().unwrap().id()
    }

    pub fn signal(&self, signal: Signal) {
        rustix::process::kill_process(Pid::from_child(self.server.as_ref().unwrap()), signal).unwrap();
    }

    /// SIGTERM, which must end it cleanly.
    #[track_caller]
    pub fn stop(&mut self) {
        self.signal(Signal::TERM);
        assert!(self.server.take().unwrap().wait().unwrap().success(), "{}", self.log());
    }

    /// SIGKILL.
    pub fn kill(&mut self) {
        if let Some(mut server) = self.server.take() {
            let _ = server.kill().and_then(|()| server.wait());
        }
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.path("log")).unwrap_or_default()).into_owned()
    }

    /// Runs a command in the node's folder, where it finds the settings and the token.
    pub fn cli(&self, arguments: &[&str]) -> Ran {
        self.cli_with_input(arguments, "")
    }

    pub fn cli_with_input(&self, arguments: &[&str], input: &str) -> Ran {
        let mut child = self
            .command()
            .args(arguments)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let _ = child.stdin.take().unwrap().write_all(input.as_bytes());
        child.wait_with_output().unwrap().into()
    }

    pub fn request_as(&self, token: &str, method: Method, path: &str) -> RequestBuilder {
        self.http.request(method, format!("{}{path}", self.url)).bearer_auth(token)
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.request_as(&self.admin_token, method, path)
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Answer {
        Answer::to(self.request(Method::GET, path))
    }

    #[track_caller]
    pub fn post(&self, path: &str, body: impl ToString) -> Answer {
        Answer::to(self.request(Method::POST, path).body(body.to_string()))
    }

    #[track_caller]
    pub fn apply(&self, catalog: &str) -> Answer {
        self.post("/api/v1/apply", catalog)
    }

    #[track_caller]
    pub fn status(&self) -> Value {
        self.get("/api/v1/status").expect(200)
    }

    /// `grant` is a token's name, role and limits.
    #[track_caller]
    pub fn token(&self, grant: Value) -> String {
        self.post("/api/v1/tokens", grant).expect(200)["token"].as_str().unwrap().into()
    }

    #[track_caller]
    pub fn records(&self, topic: &str) -> Vec<Value> {
        serde_json::from_value(
            self.get(&format!("/api/v1/topics/{topic}/records?limit=10000")).expect(200)["records"].take(),
        )
        .unwrap()
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            let log = self.log();
            let lines: Vec<_> = log.lines().collect();
            eprintln!("Waybill's log ended:\n{}", lines[lines.len().saturating_sub(40)..].join("\n"));
        }
    }
}
