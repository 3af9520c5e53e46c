//! Mail, as plain text.

use std::time::Duration;

use lettre::{
    AsyncSmtpTransport, AsyncTransport, Message, Tokio1Executor,
    message::{Mailbox, header::ContentType},
};

use super::{Outcome, Parcel, SetupError};
use crate::config::{Smtp, SmtpSecurity};

type Transport = AsyncSmtpTransport<Tokio1Executor>;

const SUBJECT_CHARACTERS: usize = 150;
const DETAILS_BYTES_MAX: usize = 256 << 10;

pub(super) struct Mailer {
    transport: Transport,
    from: Mailbox,
    timeout: Duration,
}

impl Mailer {
    pub fn new(smtp: &Smtp, timeout: Duration) -> Result<Self, SetupError> {
        let builder = match smtp.security {
            SmtpSecurity::Starttls => Transport::starttls_relay(&smtp.host),
            SmtpSecurity::Tls => Transport::relay(&smtp.host),
            SmtpSecurity::None => Ok(Transport::builder_dangerous(&smtp.host)),
        };
        let mut builder = builder.map_err(|error| SetupError::Smtp(error.to_string()))?.timeout(Some(timeout));
        if let Some(port) = smtp.port {
            builder = builder.port(port);
        }
        if let Some(username) = &smtp.username {
            builder = builder.credentials(
                (username, smtp.password.as_ref().and_then(|password| password.text()).unwrap_or_default()).into(),
            );
        }
        let from = smtp.from.parse().map_err(|_| SetupError::Smtp("`from` is not a mail address".into()))?;
        Ok(Self { transport: builder.build(), from, timeout })
    }

    pub async fn send(&self, to: &[String], parcel: &Parcel) -> Outcome {
        let first_line = parcel.text.lines().next().unwrap_or_default();
        let subject: String =
            first_line.chars().filter(|character| !character.is_control()).take(SUBJECT_CHARACTERS).collect();
        let details =
            str::from_utf8(&parcel.body).ok().filter(|body| body.len() <= DETAILS_BYTES_MAX).unwrap_or_default();
        let addressed = to
            .iter()
            .flat_map(|to| to.parse())
            .fold(Message::builder().from(self.from.clone()), |builder, to| builder.to(to));
        let message = addressed
            .message_id(Some(format!("<{}@{}>", parcel.id, self.from.email.domain())))
            .subject(subject)
            .header(ContentType::TEXT_PLAIN)
            .body(format!("{}\n\n{details}\n", parcel.text));
        let Ok(message) = message else { return Outcome::Refused("the mail could not be built".into()) };
        // The transport's own timeout covers only the connection.
        match tokio::time::timeout(self.timeout * 3, self.transport.send(message)).await {
            Ok(Ok(_)) => Outcome::Delivered,
            Ok(Err(error)) if error.is_permanent() => Outcome::Refused(format!("the mail server refused: {error}")),
            Ok(Err(error)) => Outcome::Retry(format!("the mail server: {error}"), Duration::ZERO),
            Err(_) => Outcome::Retry("the mail server did not answer in time".into(), Duration::ZERO),
        }
    }
}
