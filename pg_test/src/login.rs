//! A client that does little but log in, from any loopback address, and says what happened.
//!
//! `Login::at` answers every request. `Login::begin` stops if the server asks for the password a
//! second time, so that a test can reply in its own way.

use std::io::{self, Read, Write};
use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpStream};
use std::os::unix::net::UnixStream;

use openssl::ssl::{SslConnector, SslFiletype, SslMethod, SslVerifyMode};
use postgres_protocol::authentication::md5_hash;
use postgres_protocol::authentication::sasl::{ChannelBinding, ScramSha256};
use socket2::{Domain, Socket, Type};

use crate::Cluster;

#[derive(Clone, Debug)]
pub struct Login {
    pub role: Vec<u8>,
    /// Without one it hangs up when asked.
    pub password: Option<String>,
    /// `None` for physical replication.
    pub database: Option<String>,
    /// `None` for the socket.
    pub from: Option<IpAddr>,
    pub uses_tls: bool,
    /// The stem of a `.crt` and a `.key` in the cluster's folder.
    pub certificate: Option<&'static str>,
    pub parameters: Vec<(&'static str, String)>,
}

#[derive(Debug, Default)]
pub struct Answer {
    pub is_in: bool,
    pub message: String,
    /// With the probe loaded: the pg_hba line, and why the server refused.
    pub line: String,
    pub reason: String,
    /// `md5`, `scram`, `oauth` or `password`, if it was asked for one.
    pub challenge: &'static str,
    /// After that, it was asked for the password itself.
    pub was_asked_again: bool,
    /// The SQLSTATE of a refusal.
    pub state: String,
    /// Each message from the server, with its type and length.
    pub received: Vec<Vec<u8>>,
}

impl From<io::Error> for Answer {
    fn from(error: io::Error) -> Self {
        Self { message: error.to_string(), ..Self::default() }
    }
}

/// A login that has got in, has been refused, or is being asked a second time.
pub struct Connection {
    login: Login,
    stream: Box<dyn Stream>,
    socket: Socket,
    pub answer: Answer,
}

trait Stream: Read + Write + Send {}
impl<T: Read + Write + Send> Stream for T {}

fn send(stream: &mut (impl Write + ?Sized), tag: &[u8], body: &[u8]) -> io::Result<()> {
    stream.write_all(&[tag, &(body.len() as u32 + 4).to_be_bytes(), body].concat())
}

impl Login {
    /// To database `postgres`, from 127.0.0.1.
    pub fn new(role: impl AsRef<[u8]>, password: &str) -> Self {
        Self {
            role: role.as_ref().into(),
            password: Some(password.into()),
            database: Some("postgres".into()),
            from: Some(Ipv4Addr::LOCALHOST.into()),
            uses_tls: false,
            certificate: None,
            parameters: Vec::new(),
        }
    }

    /// A loopback address or `socket`, with ` tls` after it for TLS.
    pub fn via(self, place: &str) -> Self {
        let from: Option<IpAddr> = place.trim_end_matches(" tls").parse().ok();
        assert!(from.map_or(place == "socket", |address| address.is_loopback()), "{place}");
        Self { from, uses_tls: place.ends_with(" tls"), ..self }
    }

    pub fn to(self, database: Option<&str>) -> Self {
        Self { database: database.map(Into::into), ..self }
    }

    pub fn with(mut self, parameter: &'static str, value: &str) -> Self {
        self.parameters.push((parameter, value.into()));
        self
    }

    /// Returns once the server's process has gone, so that all it had to note is noted.
    pub fn at(&self, cluster: &Cluster) -> Answer {
        self.attempt(cluster, false).unwrap_or_else(Answer::from)
    }

    /// Like `at`, but the client sends a command before it leaves, as one that is no health check does.
    pub fn works_at(&self, cluster: &Cluster) -> Answer {
        self.attempt(cluster, true).unwrap_or_else(Answer::from)
    }

    fn connect(&self, cluster: &Cluster) -> io::Result<(Box<dyn Stream>, Socket)> {
        let Some(from) = self.from else {
            let stream = UnixStream::connect(cluster.path(&format!(".s.PGSQL.{}", cluster.port)))?;
            return Ok((Box::new(stream.try_clone()?), stream.into()));
        };
        let server = SocketAddr::new(
            if from.is_ipv6() { from } else { Ipv4Addr::LOCALHOST.into() },
            cluster.port,
        );
        let socket = Socket::new(Domain::for_address(server), Type::STREAM, None)?;
        socket.bind(&SocketAddr::new(from, 0).into())?;
        socket.connect(&server.into())?;
        socket.set_tcp_nodelay(true)?;
        let mut stream = TcpStream::from(socket.try_clone()?);
        if !self.uses_tls {
            return Ok((Box::new(stream), socket));
        }
        send(&mut stream, b"", &80_877_103_u32.to_be_bytes())?;
        let mut offer = [0];
        stream.read_exact(&mut offer)?;
        if offer != *b"S" {
            return Err(io::Error::other("the server offers no TLS"));
        }
        let connector = |certificate: Option<&str>| {
            let mut builder = SslConnector::builder(SslMethod::tls()).unwrap();
            builder.set_verify(SslVerifyMode::NONE);
            if let Some(stem) = certificate {
                builder.set_certificate_chain_file(cluster.path(&format!("{stem}.crt"))).unwrap();
                builder
                    .set_private_key_file(cluster.path(&format!("{stem}.key")), SslFiletype::PEM)
                    .unwrap();
            }
            builder.build()
        };
        // Making one reads all of the system's certificates.
        static PLAIN: std::sync::OnceLock<SslConnector> = std::sync::OnceLock::new();
        let connector = match self.certificate {
            None => PLAIN.get_or_init(|| connector(None)).clone(),
            stem => connector(stem),
        };
        Ok((Box::new(connector.connect("test", stream).map_err(io::Error::other)?), socket))
    }

    fn attempt(&self, cluster: &Cluster, sends_command: bool) -> io::Result<Answer> {
        let mut connection = self.try_begin(cluster)?;
        if connection.answer.was_asked_again {
            connection
                .try_reply(&password_message(self.password.as_deref().unwrap_or_default()))?;
        }
        if sends_command && connection.answer.is_in {
            connection.try_reply(b"Q\0\0\0\x05\0")?;
        }
        Ok(connection.close())
    }

    #[track_caller]
    pub fn begin(&self, cluster: &Cluster) -> Connection {
        self.try_begin(cluster).unwrap()
    }

    pub fn try_begin(&self, cluster: &Cluster) -> io::Result<Connection> {
        let (mut stream, socket) = self.connect(cluster)?;
        let mut startup = [b"\0\x03\0\0user\0", &self.role[..], b"\0"].concat();
        let target =
            self.database.clone().map_or(("replication", "true".into()), |name| ("database", name));
        for (name, value) in self.parameters.iter().chain([&target]) {
            startup.extend(format!("{name}\0{value}\0").bytes());
        }
        send(&mut stream, b"", &[&startup[..], b"\0"].concat())?;
        let mut connection =
            Connection { login: self.clone(), stream, socket, answer: Answer::default() };
        connection.converse()?;
        Ok(connection)
    }
}

pub fn password_message(password: &str) -> Vec<u8> {
    [b"p", &(password.len() as u32 + 5).to_be_bytes()[..], password.as_bytes(), b"\0"].concat()
}

/// One field of an error's message, by its letter.
fn field_of(message: &[u8], letter: &str) -> String {
    let text = String::from_utf8_lossy(&message[5..]);
    text.split('\0').find_map(|field| field.strip_prefix(letter)).unwrap_or_default().into()
}

/// Without a token, it asks for the issuer.
fn bearer_message(token: &[u8]) -> Vec<u8> {
    let scheme: &[u8] = if token.is_empty() { b"" } else { b"Bearer " };
    let message = [b"n,,\x01auth=", scheme, token, b"\x01\x01"].concat();
    [b"OAUTHBEARER\0", &(message.len() as u32).to_be_bytes()[..], &message].concat()
}

impl Connection {
    /// Sends these bytes, and goes on until the client is in or has been refused.
    pub fn reply(&mut self, bytes: &[u8]) -> &Answer {
        if let Err(error) = self.try_reply(bytes) {
            self.answer.message = error.to_string();
        }
        &self.answer
    }

    /// Goes on with a login that had no password, and has stopped at an md5 challenge.
    pub fn answer_challenge(&mut self, password: &str) -> &Answer {
        let &[.., a, b, c, d] = &self.answer.received.last().unwrap()[..] else { unreachable!() };
        assert_eq!(self.answer.challenge, "md5");
        self.reply(&password_message(&md5_hash(
            &self.login.role,
            password.as_bytes(),
            [a, b, c, d],
        )))
    }

    /// Whether the server has ended this session. It waits for nothing.
    pub fn is_ended(&mut self) -> bool {
        let mut round_trip = || -> io::Result<()> {
            send(&mut self.stream, b"Q", b"\0")?;
            while self.receive()?[0] != b'Z' {}
            Ok(())
        };
        round_trip().is_err()
    }

    fn try_reply(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.stream.write_all(bytes)?;
        self.converse()
    }

    /// Runs SQL, and returns the text of the messages that hold its rows.
    #[track_caller]
    pub fn query(&mut self, sql: &str) -> String {
        send(&mut self.stream, b"Q", format!("{sql}\0").as_bytes()).unwrap();
        let mut rows = String::new();
        loop {
            let message = self.receive().unwrap();
            match message[0] {
                b'D' => rows += &String::from_utf8_lossy(&message[11..]),
                b'E' => panic!("{sql}: {}", String::from_utf8_lossy(&message)),
                b'Z' => return rows,
                _ => {}
            }
        }
    }

    /// Runs SQL, and returns `ok` or the SQLSTATE of its error, which may have ended the connection.
    #[track_caller]
    pub fn state(&mut self, sql: &str) -> String {
        send(&mut self.stream, b"Q", format!("{sql}\0").as_bytes()).unwrap();
        let mut state = "ok".to_owned();
        loop {
            match self.receive() {
                Ok(message) if message[0] == b'E' => state = field_of(&message, "C"),
                Ok(message) if message[0] != b'Z' => {}
                Err(error) if state == "ok" => panic!("{sql}: {error}"),
                _ => return state,
            }
        }
    }

    /// Sends messages of the protocol, each with its letter, and does not wait.
    pub fn send(&mut self, messages: &[(u8, Vec<u8>)]) {
        let mut bytes = Vec::new();
        messages.iter().for_each(|(letter, body)| send(&mut bytes, &[*letter], body).unwrap());
        self.stream.write_all(&bytes).unwrap();
    }

    /// The server's whole messages until it is ready again, as text and without the rows.
    pub fn replies(&mut self) -> Vec<String> {
        self.answer.received.clear();
        while self.receive().unwrap()[0] != b'Z' {}
        let replies = self.answer.received.iter().filter(|message| message[0] != b'D');
        replies
            .map(|message| format!("{}{}", char::from(message[0]), message[5..].escape_ascii()))
            .collect()
    }

    pub fn send_and_close(mut self, bytes: &[u8]) -> Answer {
        self.stream.write_all(bytes).unwrap();
        self.close()
    }

    /// Returns once the server's process has gone.
    pub fn close(mut self) -> Answer {
        if self.answer.is_in {
            let _server_has_gone = send(&mut self.stream, b"X", b"");
        }
        let _already_closed = self.socket.shutdown(std::net::Shutdown::Write);
        let _reset = io::copy(&mut &self.socket, &mut io::sink());
        self.answer
    }

    fn receive(&mut self) -> io::Result<Vec<u8>> {
        let mut message = vec![0; 5];
        self.stream.read_exact(&mut message)?;
        message.resize(1 + u32::from_be_bytes(message[1..].try_into().unwrap()) as usize, 0);
        self.stream.read_exact(&mut message[5..])?;
        self.answer.received.push(message.clone());
        Ok(message)
    }

    fn converse(&mut self) -> io::Result<()> {
        let Login { role, password: given, .. } = self.login.clone();
        let password = given.as_deref().unwrap_or_default().as_bytes();
        let mut scram = ScramSha256::new(password, ChannelBinding::unsupported());
        loop {
            let message = self.receive()?;
            let answer = &mut self.answer;
            let text = String::from_utf8_lossy(&message[5..]);
            let (challenge, reply) = match (message[0], &message[5..]) {
                (b'Z', _) => {
                    answer.is_in = true;
                    return Ok(());
                }
                (b'E', _) => {
                    let hint = field_of(&message, "H");
                    let (line, reason) = hint.split_once('|').unwrap_or_default();
                    answer.message = field_of(&message, "M");
                    answer.state = field_of(&message, "C");
                    answer.line = line.into();
                    answer.reason = reason.into();
                    return Ok(());
                }
                (b'S', _) if text.starts_with("application_name\0") => {
                    answer.line = text.split('\0').nth(1).unwrap_or_default().into();
                    continue;
                }
                (b'R', [_, _, _, 3]) if !answer.challenge.is_empty() => {
                    answer.was_asked_again = true;
                    return Ok(());
                }
                (b'R', [_, _, _, 3]) => ("password", [password, b"\0"].concat()),
                (b'R', &[_, _, _, 5, a, b, c, d]) => {
                    ("md5", (md5_hash(&role, password, [a, b, c, d]) + "\0").into())
                }
                (b'R', [_, _, _, 10, b'O', ..]) => ("oauth", bearer_message(password)),
                (b'R', [_, _, _, 11, ..]) if answer.challenge == "oauth" => ("oauth", vec![1]),
                (b'R', [_, _, _, 10, ..]) => {
                    let length = (scram.message().len() as u32).to_be_bytes();
                    ("scram", [b"SCRAM-SHA-256\0", &length[..], scram.message()].concat())
                }
                (b'R', [_, _, _, 11, first @ ..]) => {
                    ("scram", scram.update(first).map(|()| scram.message().into())?)
                }
                _ => continue,
            };
            answer.challenge = challenge;
            if given.is_none() {
                return Ok(());
            }
            send(&mut self.stream, b"p", &reply)?;
        }
    }
}
