//! A cluster of one's own, on loopback, that is gone when dropped.

use std::ffi::OsStr;
use std::fs;
use std::net::TcpListener;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{LazyLock, Mutex};

use tempfile::TempDir;

use crate::{Session, attempt, command, not_tested, output, path_from, wait_until};

const NOBODY: u32 = 65534;
/// The socket is private and open to all roles; a login over TCP needs SCRAM.
const HBA: &str =
    "local all all trust\nlocal replication all trust\nhost all all 127.0.0.1/32 scram-sha-256\n";

/// The file of `probe/clock.c`.
const CLOCK: &str = "clock";

const NO_EXCHANGE: &str = "pg_scram.share_interval = 0";

/// What the server's log shows of a crash, a panic, a failed assertion or a leaked resource.
const FAULTS: [&str; 8] = [
    "terminated by signal",
    "XX000 ERROR",
    "XX000 WARNING",
    "PANIC",
    "panicked at",
    "TRAP:",
    " leak",
    "was not closed",
];

fn is_root() -> bool {
    fs::metadata("/proc/self").unwrap().uid() == 0
}

/// The name under which `peer` sees the tests.
pub fn system_user() -> &'static str {
    static NAME: LazyLock<String> = LazyLock::new(|| output(command("id").arg("-un")));
    &NAME
}

/// Below the range of outgoing connections, and never the same one twice.
pub fn free_port() -> u16 {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    let next =
        || 20_000 + (std::process::id() * 499 + NEXT.fetch_add(1, Ordering::Relaxed)) % 10_000;
    let mut ports = std::iter::repeat_with(next).map(|port| port as u16);
    ports.find(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok()).unwrap()
}

/// The programs of one PostgreSQL version.
#[derive(Clone)]
pub struct Server(pub PathBuf);

impl Server {
    pub fn under_test() -> Self {
        Self(path_from("PG_TEST_BIN"))
    }

    /// A server with that release of pg_scram. It is `None`, and is reported as not tested, if the release
    /// does not support this version of PostgreSQL.
    pub fn with_release(version: &str) -> Option<Self> {
        let path = path_from(&format!("PG_TEST_BIN_{}", version.replace('.', "_")));
        if path.as_os_str().is_empty() {
            let major = Self::under_test().major();
            not_tested(&format!("on PostgreSQL {major}, upgrades from {version}, which lacks it"));
            return None;
        }
        Some(Self(path))
    }

    pub fn major(&self) -> u32 {
        let version = output(command(self.0.join("postgres")).arg("--version"));
        version.split(|c: char| !c.is_ascii_digit()).find_map(|word| word.parse().ok()).unwrap()
    }

    /// A folder and a port, with no data yet.
    pub fn vacant(&self) -> Cluster {
        let home = TempDir::with_prefix_in("c", path_from("PG_TEST_WORK")).unwrap();
        fs::set_permissions(&home, std::os::unix::fs::PermissionsExt::from_mode(0o700)).unwrap();
        if is_root() {
            chown(&home, Some(NOBODY), Some(NOBODY)).unwrap();
        }
        Cluster { bin: self.0.clone().into(), home, port: free_port() }
    }

    /// Just as initdb leaves it, but for what keeps it private and quick.
    pub fn initialised(&self) -> Cluster {
        static TEMPLATES: Mutex<Vec<(PathBuf, Cluster)>> = Mutex::new(Vec::new());
        let template = {
            let mut templates = TEMPLATES.lock().unwrap();
            if !templates.iter().any(|(bin, _)| *bin == self.0) {
                let template = self.vacant();
                // Every test copies this, so its WAL is kept small.
                let options =
                    "-D data -U postgres -E UTF8 --no-locale --no-sync -A trust -k --wal-segsize=1";
                output(template.as_owner("initdb").args(options.split(' ')));
                templates.push((self.0.clone(), template));
            }
            templates.iter().find(|(bin, _)| *bin == self.0).unwrap().1.path("data")
        };
        let cluster = self.vacant();
        output(command("cp").arg("-a").arg(template).arg(cluster.path("data")));
        cluster.make_private();
        cluster
    }

    /// Running, with the extension created in database `postgres`.
    pub fn start(&self, settings: &str) -> Cluster {
        let cluster = self.initialised();
        cluster.write("data/pg_hba.conf", HBA);
        cluster.configure(settings);
        cluster.launch("");
        cluster.admin().run("CREATE EXTENSION pg_scram");
        cluster
    }
}

pub struct Cluster {
    bin: Mutex<PathBuf>,
    home: TempDir,
    pub port: u16,
}

impl Cluster {
    pub fn start(settings: &str) -> Self {
        Server::under_test().start(settings)
    }

    fn bin(&self) -> PathBuf {
        self.bin.lock().unwrap().clone()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.home.path().join(name)
    }

    /// Also the directory of the socket.
    pub fn home(&self) -> &Path {
        self.home.path()
    }

    /// Writes a file that the server's user owns, and returns its path.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        let path = self.path(name);
        fs::write(&path, content).unwrap();
        if is_root() {
            chown(&path, Some(NOBODY), Some(NOBODY)).unwrap();
        }
        path.to_str().unwrap().into()
    }

    /// Appends to postgresql.conf.
    pub fn configure(&self, settings: &str) {
        let old = fs::read_to_string(self.path("data/postgresql.conf")).unwrap();
        self.write("data/postgresql.conf", format!("{old}{settings}\n"));
    }

    /// From the next start or reload. The certificate is for the name `app`, and also serves as a
    /// client's, under the stem `data/server`.
    pub fn enable_tls(&self) {
        let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=app \
                       -keyout data/server.key -out data/server.crt";
        let openssl = output(command("sh").args(["-c", "command -v openssl"]));
        output(self.as_owner(openssl).args(request.split(' ')));
        self.configure("ssl = on\nssl_ca_file = 'server.crt'");
    }

    /// It keeps some WAL, or one base backup could remove what an earlier standby has yet to fetch.
    pub fn make_private(&self) {
        self.configure(&format!(
            "listen_addresses = '127.0.0.1'\nport = {}\nunix_socket_directories = '{}'\n\
             fsync = off\nshared_buffers = 32MB\nwal_keep_size = 16MB\nlog_line_prefix = '%e '",
            self.port,
            self.home().display()
        ));
    }

    /// One of the server's programs, or any other by its full path, as the server's user.
    pub fn as_owner(&self, program: impl AsRef<Path>) -> Command {
        let mut command = command(self.bin().join(program));
        command.current_dir(&self.home);
        if is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }

    /// A client program, aimed at this cluster's socket as the superuser.
    pub fn client(&self, program: impl AsRef<Path>) -> Command {
        let mut command = command(self.bin().join(program));
        command.env("PGHOST", self.home()).env("PGPORT", self.port.to_string());
        command.env("PGUSER", "postgres").env("PGDATABASE", "postgres");
        command
    }

    pub fn psql(&self) -> Command {
        let mut psql = self.client("psql");
        psql.args(["-XAtqw", "-v", "ON_ERROR_STOP=1"]);
        psql
    }

    /// Runs a script in the cluster's folder, with its clients aimed at it.
    pub fn shell(&self, script: &str, arguments: &[&str]) -> Result<String, String> {
        let mut shell = self.client("/bin/sh");
        shell
            .current_dir(self.home())
            .env("PATH", format!("{}:/usr/bin:/bin", self.bin().display()));
        attempt(shell.args(["-ec", script, "sh"]).args(arguments))
    }

    fn pg_ctl(&self, arguments: &[&str]) -> Result<String, String> {
        let mut pg_ctl = self.as_owner("pg_ctl");
        if self.path(CLOCK).exists() {
            pg_ctl.env("LD_PRELOAD", path_from("PG_TEST_WORK").join("clock.so"));
            pg_ctl.env("PG_TEST_CLOCK", self.path(CLOCK));
        }
        attempt(pg_ctl.args(["-s", "-w", "-D", "data", "-l", "log"]).args(arguments))
    }

    /// From its next start, [`Self::let_time_pass`] sets this server's clock ahead.
    pub fn add_clock(&self) {
        self.write(CLOCK, 0_i64.to_ne_bytes());
        self.configure("wal_sender_timeout = 0\nwal_receiver_timeout = 0");
    }

    /// From its next start, this server has the clock of `other`.
    pub fn share_clock_of(&self, other: &Self) {
        fs::hard_link(other.path(CLOCK), self.path(CLOCK)).unwrap();
    }

    pub fn let_time_pass(&self, seconds: i64) {
        let ahead = i64::from_ne_bytes(fs::read(self.path(CLOCK)).unwrap().try_into().unwrap());
        let file = fs::File::options().write(true).open(self.path(CLOCK)).unwrap();
        file.write_all_at(&(ahead + seconds).to_ne_bytes(), 0).unwrap();
    }

    pub fn launch(&self, options: &str) {
        self.try_launch(options).unwrap_or_else(|error| panic!("{error}{}", self.log()));
    }

    pub fn try_launch(&self, options: &str) -> Result<String, String> {
        self.pg_ctl(&["-o", options, "start"])
    }

    pub fn stop(&self) {
        self.pg_ctl(&["-m", "fast", "stop"]).unwrap();
    }

    /// As `pg_ctl stop -m immediate`, which ends every process wherever it is.
    pub fn stop_immediately(&self) {
        self.pg_ctl(&["-m", "immediate", "stop"]).unwrap();
    }

    pub fn is_running(&self) -> bool {
        self.path("data/postmaster.pid").exists()
    }

    /// The process ids of the postmaster's children.
    pub fn children(&self) -> Vec<String> {
        let lock_file = fs::read_to_string(self.path("data/postmaster.pid")).unwrap();
        let parent = format!("PPid:\t{}", lock_file.lines().next().unwrap());
        let is_child = |pid: &String| {
            fs::read_to_string(format!("/proc/{pid}/status"))
                .is_ok_and(|status| status.lines().any(|line| line == parent))
        };
        let names = fs::read_dir("/proc")
            .unwrap()
            .map(|entry| entry.unwrap().file_name().into_string().unwrap());
        names.filter(|name| name.parse::<u32>().is_ok()).filter(is_child).collect()
    }

    /// As if that server's pg_scram had been installed meanwhile.
    pub fn restart_on(&self, server: &Server) {
        self.stop();
        *self.bin.lock().unwrap() = server.0.clone();
        self.launch("");
    }

    /// Returns once all connections have the new files.
    pub fn reload(&self) {
        let loads = || self.log().matches("received SIGHUP").count();
        let before = loads();
        self.pg_ctl(&["reload"]).unwrap();
        wait_until("the server reloads", || loads() > before);
        // The postmaster answers nobody until it has finished and told the other backends.
        let _refused = attempt(self.psql().args(["-c", ""]));
    }

    /// Loads these rules, after one that lets the superuser in by the socket.
    pub fn set_hba(&self, rules: &str) {
        self.write("data/pg_hba.conf", format!("local all postgres peer map=tests\n{rules}\n"));
        self.write(
            "data/pg_ident.conf",
            format!("tests {} postgres\ntests nobody postgres\n", system_user()),
        );
        self.reload();
    }

    /// A streaming standby that exchanges no records, so that a test decides when they are carried.
    pub fn standby(&self) -> Self {
        let standby = self.base_backup();
        standby.configure(NO_EXCHANGE);
        let mut db = self.admin();
        let streams = format!(
            "SELECT count(replay_lsn) > 0 FROM pg_stat_replication WHERE backend_start > '{}'",
            db.value("SELECT now()")
        );
        standby.launch("");
        wait_until("the standby streams", || db.value(&streams) == "t");
        standby
    }

    /// A standby that is not yet running.
    pub fn base_backup(&self) -> Self {
        let standby = Server(self.bin()).vacant();
        let mut backup = standby.as_owner("pg_basebackup");
        backup
            .args(["-D", "data", "-U", "postgres", "-R", "-N", "-c", "fast", "-h"])
            .arg(self.home());
        output(backup.args(["-p", &self.port.to_string()]));
        standby.make_private();
        standby
    }

    /// Makes this stopped server a standby of `source` with pg_rewind, and starts it with no exchange.
    pub fn rewind_from(&self, source: &Self) {
        source.admin().run("CHECKPOINT");
        let server = format!("host={} port={} user=postgres", source.home().display(), source.port);
        output(self.as_owner("pg_rewind").args(["-NR", "-D", "data", "--source-server", &server]));
        self.make_private();
        self.configure(NO_EXCHANGE);
        self.launch("");
    }

    /// Returns once this standby has replayed all that `primary` has done so far.
    pub fn catch_up_with(&self, primary: &mut Session) {
        let position = primary.value("SELECT pg_current_wal_flush_lsn()");
        let mut db = self.admin();
        let has_replayed = format!("SELECT pg_last_wal_replay_lsn() >= '{position}'");
        wait_until("the standby has caught up", || db.value(&has_replayed) == "t");
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.path("log")).unwrap_or_default()).into()
    }

    /// The log, which is then emptied, for a test that causes a fault on purpose.
    pub fn take_log(&self) -> String {
        let log = self.log();
        self.write("log", "");
        log
    }

    /// The extension's own log lines.
    pub fn own_log(&self) -> Vec<String> {
        let own = |line: &str| Some(line.split_once("LOG:  pg_scram: ")?.1.into());
        self.log().lines().filter_map(own).collect()
    }

    pub fn major(&self) -> u32 {
        fs::read_to_string(self.path("data/PG_VERSION")).unwrap().trim().parse().unwrap()
    }

    /// Whether this is at least that major version. If it is not, `what` is reported as not tested.
    pub fn can_test(&self, what: &str, first_major: u32) -> bool {
        let major = self.major();
        if major < first_major {
            not_tested(&format!("on PostgreSQL {major}, {what}, which came with {first_major}"));
        }
        major >= first_major
    }

    pub fn admin(&self) -> Session {
        self.session("postgres")
    }

    pub fn session(&self, role: &str) -> Session {
        self.session_with(role, "postgres", "")
    }

    pub fn session_with(&self, role: &str, database: &str, options: &str) -> Session {
        let mut config = postgres::Config::new();
        config.host_path(self.home()).port(self.port).user(role).dbname(database).options(options);
        Session::open(config)
    }

    /// A new database with the extension, and a session in it.
    pub fn database(&self, name: &str, encoding: &str) -> Session {
        self.admin()
            .run(&format!("CREATE DATABASE {name} ENCODING '{encoding}' TEMPLATE template0"));
        let mut session = self.session_with("postgres", name, "");
        session.run("CREATE EXTENSION pg_scram");
        session
    }

    /// A real login with libpq over TCP; `options` are further connection parameters.
    pub fn login(
        &self,
        role: &str,
        password: impl AsRef<[u8]>,
        options: &str,
    ) -> Result<String, String> {
        let mut psql = self.psql();
        psql.env("PGHOST", "127.0.0.1").env("PGUSER", role);
        psql.env("PGPASSWORD", OsStr::from_bytes(password.as_ref()));
        attempt(psql.args(["-c", "SELECT 1", &format!("connect_timeout=60 {options}")]))
    }

    pub fn logs_in(&self, role: &str, password: impl AsRef<[u8]>) -> bool {
        self.login(role, password, "").is_ok()
    }
}

/// Every test also asserts that no backend crashed or raised an internal error.
impl Drop for Cluster {
    fn drop(&mut self) {
        let log = self.log();
        if self.is_running() {
            let stopped = self.pg_ctl(&["-m", "immediate", "stop"]);
            assert!(stopped.is_ok() || std::thread::panicking(), "{stopped:?}");
        }
        let is_fault = |line: &&str| FAULTS.iter().any(|fault| line.contains(fault));
        let faults: Vec<&str> = log.lines().filter(is_fault).take(5).collect();
        if std::thread::panicking() {
            eprintln!("faults in the server's log: {faults:?}");
        } else {
            assert!(faults.is_empty(), "{faults:#?}");
        }
    }
}
