//! A client that does nothing but log in, from any loopback address, and says what happened.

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
    /// `md5`, `scram` or `password`, if it was asked for one.
    pub challenge: &'static str,
}

trait Stream: Read + Write {}
impl<T: Read + Write> Stream for T {}

fn send(stream: &mut dyn Stream, tag: &[u8], body: &[u8]) -> io::Result<()> {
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
        self.attempt(cluster)
            .unwrap_or_else(|error| Answer { message: error.to_string(), ..Answer::default() })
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

    fn attempt(&self, cluster: &Cluster) -> io::Result<Answer> {
        let (mut stream, socket) = self.connect(cluster)?;
        let mut startup = [b"\0\x03\0\0user\0", &self.role[..], b"\0"].concat();
        let target =
            self.database.clone().map_or(("replication", "true".into()), |name| ("database", name));
        for (name, value) in self.parameters.iter().chain([&target]) {
            startup.extend(format!("{name}\0{value}\0").bytes());
        }
        send(&mut stream, b"", &[&startup[..], b"\0"].concat())?;
        let answer = self.converse(&mut stream)?;
        if answer.is_in {
            send(&mut stream, b"X", b"")?;
        }
        let _already_closed = socket.shutdown(std::net::Shutdown::Write);
        let _reset = io::copy(&mut &socket, &mut io::sink());
        Ok(answer)
    }

    fn converse(&self, stream: &mut dyn Stream) -> io::Result<Answer> {
        let password = self.password.as_deref().unwrap_or_default().as_bytes();
        let mut scram = ScramSha256::new(password, ChannelBinding::unsupported());
        let mut answer = Answer::default();
        loop {
            let mut head = [0; 5];
            stream.read_exact(&mut head)?;
            let mut body = vec![0; u32::from_be_bytes(head[1..].try_into().unwrap()) as usize - 4];
            stream.read_exact(&mut body)?;
            let text = String::from_utf8_lossy(&body);
            let field =
                |key: &str| text.split('\0').find_map(|f| f.strip_prefix(key)).unwrap_or_default();
            let (challenge, reply) = match (head[0], &body[..]) {
                (b'Z', _) => return Ok(Answer { is_in: true, ..answer }),
                (b'E', _) => {
                    let (line, reason) = field("H").split_once('|').unwrap_or_default();
                    return Ok(Answer {
                        message: field("M").into(),
                        line: line.into(),
                        reason: reason.into(),
                        ..answer
                    });
                }
                (b'S', _) if text.starts_with("application_name\0") => {
                    answer.line = text.split('\0').nth(1).unwrap_or_default().into();
                    continue;
                }
                (b'R', [_, _, _, 3]) => ("password", [password, b"\0"].concat()),
                (b'R', &[_, _, _, 5, a, b, c, d]) => {
                    ("md5", (md5_hash(&self.role, password, [a, b, c, d]) + "\0").into())
                }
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
            if self.password.is_none() {
                return Ok(answer);
            }
            send(stream, b"p", &reply)?;
        }
    }
}
