//! Finds out who a libpq connection string logs in as, and whether it holds a password, without keeping that.
//!
//! It reads both of libpq's forms: `keyword=value` pairs, and URIs.

#[derive(Debug, Default, PartialEq, Eq)]
pub struct RemoteLogin {
    pub has_password: bool,
    pub user: Option<Vec<u8>>,
    pub application_name: Option<Vec<u8>>,
}

impl RemoteLogin {
    /// Takes one keyword, of a connection string or of a user mapping.
    pub fn note(&mut self, keyword: &[u8], value: impl Iterator<Item = u8>) {
        match keyword {
            b"user" | b"username" => self.user = Some(value.take(256).collect()),
            b"password" | b"sslpassword" => self.has_password |= value.count() > 0,
            b"application_name" => self.application_name = Some(value.take(256).collect()),
            _ => {}
        }
    }

    pub fn parse(text: &[u8]) -> Self {
        let uri = text.strip_prefix(b"postgresql://").or_else(|| text.strip_prefix(b"postgres://"));
        uri.map_or_else(|| Self::of_keywords(text), Self::of_uri)
    }

    fn of_uri(uri: &[u8]) -> Self {
        let mut login = Self::default();
        let (authority, _) = cut(uri, b'/');
        let mut rest = uri;
        if let (credentials, Some(_)) = cut(authority, b'@') {
            let (user, password) = cut(credentials, b':');
            login.note(b"user", decoded(user));
            login.note(b"password", decoded(password.unwrap_or_default()));
            rest = &uri[credentials.len()..];
        }
        for parameter in cut(rest, b'?').1.unwrap_or_default().split(|&byte| byte == b'&') {
            let (keyword, value) = cut(parameter, b'=');
            login.note(
                &decoded(keyword).take(16).collect::<Vec<_>>(),
                decoded(value.unwrap_or_default()),
            );
        }
        login
    }

    fn of_keywords(mut rest: &[u8]) -> Self {
        let mut login = Self::default();
        while let (keyword, Some(after)) = cut(rest, b'=') {
            let after = after.trim_ascii_start();
            let quoted = after.strip_prefix(b"'");
            let value = quoted.unwrap_or(after);
            let mut is_escaped = false;
            let end = value.iter().position(|&byte| {
                let ends =
                    if quoted.is_some() { byte == b'\'' } else { byte.is_ascii_whitespace() };
                let was_escaped = is_escaped;
                is_escaped = !was_escaped && byte == b'\\';
                ends && !was_escaped
            });
            let (value, after) = value.split_at(end.unwrap_or(value.len()));
            login.note(keyword.trim_ascii(), value.iter().copied());
            rest = after.get(1..).unwrap_or_default();
        }
        // In `user= password=x`, libpq takes the password as part of the user's name. We must not
        // show that.
        login.user.take_if(|user| user.contains(&b'='));
        login.application_name.take_if(|name| name.contains(&b'='));
        login
    }
}

fn cut(text: &[u8], separator: u8) -> (&[u8], Option<&[u8]>) {
    let mut parts = text.splitn(2, |&byte| byte == separator);
    (parts.next().unwrap_or_default(), parts.next())
}

fn decoded(mut text: &[u8]) -> impl Iterator<Item = u8> {
    std::iter::from_fn(move || {
        let escape = text.strip_prefix(b"%").and_then(|rest| str::from_utf8(rest.get(..2)?).ok());
        let escaped = escape.and_then(|digits| u8::from_str_radix(digits, 16).ok());
        let byte = escaped.or(text.first().copied())?;
        text = &text[if escaped.is_some() { 3 } else { 1 }..];
        Some(byte)
    })
}

#[cfg(test)]
mod tests {
    use super::RemoteLogin;

    #[test]
    fn both_forms_are_read() {
        for (text, has_password, user) in [
            ("host=h user=rep password=x", true, Some("rep")),
            ("password = 'a\\' user=b' user = 'r p'", true, Some("r p")),
            ("user=rep passfile=/p password='' options='password=x'", false, Some("rep")),
            ("user= password=x", false, None),
            ("postgresql://r%20p:x@h/db", true, Some("r p")),
            ("postgres://h:5432/db?user=rep&pass%77ord=x", true, Some("rep")),
            ("postgres://rep@h:5432/a:b@c", false, Some("rep")),
        ] {
            let expected =
                RemoteLogin { has_password, user: user.map(Into::into), application_name: None };
            assert_eq!(RemoteLogin::parse(text.as_bytes()), expected, "{text}");
        }
    }
}
