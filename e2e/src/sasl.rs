//! Listeners with SASL, and logging in to them.

use kraftd_auth::scram::Mechanism;
use kraftd_client::Error;
use kraftd_client::session::{self, Login};
use kraftd_protocol::alter_user_scram_credentials_request::{ScramCredentialDeletion, ScramCredentialUpsertion};
use kraftd_protocol::{AlterUserScramCredentialsRequest, SaslAuthenticateRequest, SaslHandshakeRequest};
use kraftd_wire::{Endpoint, ErrorCode};

use crate::{Client, Node, Port};

pub const AUTHORIZER: &str = "org.apache.kafka.metadata.authorizer.StandardAuthorizer";
const BEARER_MODULE: &str = "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule";

/// Every test user's password is its name and this.
pub fn password(user: &str) -> String {
    format!("{user}-secret")
}

/// The JAAS entry with which `user` logs in by `mechanism`. With PLAIN, it also lets `accepted` in.
pub fn jaas(mechanism: &str, user: &str, accepted: &[String]) -> String {
    let module = if mechanism == "PLAIN" { "plain.PlainLoginModule" } else { "scram.ScramLoginModule" };
    let accepted: String = accepted.iter().map(|user| format!(" user_{user}=\"{}\"", password(user))).collect();
    format!(
        "org.apache.kafka.common.security.{module} required username=\"{user}\" password=\"{}\"{accepted};",
        password(user)
    )
}

impl Node {
    /// Adds a listener `USERS` for one mechanism, beside the harness's plain one. With PLAIN, it lets `ann` in.
    pub fn add_sasl_listener(&mut self, mechanism: &str) -> Port {
        let port = Port::claim();
        let entry = format!("listener.name.users.{}.sasl.jaas.config", mechanism.to_lowercase());
        self.set("listeners", format!("{},USERS://{}", self.setting("listeners"), port.endpoint()))
            .set("listener.security.protocol.map", "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,USERS:SASL_PLAINTEXT")
            .set("listener.name.users.sasl.enabled.mechanisms", mechanism)
            .set(&entry, jaas(mechanism, "ann", &["ann".to_owned()]));
        port
    }

    /// Has `listener` take the tokens of `issuer`. `options` are those of its JAAS entry.
    pub fn take_tokens(&mut self, listener: &str, issuer: &str, keys_url: &str, options: &str) {
        let own = format!("listener.name.{listener}");
        let entry = format!("{BEARER_MODULE} required unsecuredLoginStringClaim_sub=\"unused\" {options};");
        self.set(&format!("{own}.oauthbearer.sasl.jaas.config"), entry)
            .set(&format!("{own}.oauthbearer.sasl.server.callback.handler.class"), kraftd_config::TOKEN_VALIDATOR)
            .set(&format!("{own}.sasl.oauthbearer.jwks.endpoint.url"), keys_url)
            .set(&format!("{own}.sasl.oauthbearer.expected.issuer"), issuer)
            .set(&format!("{own}.sasl.oauthbearer.expected.audience"), crate::provider::AUDIENCE);
        self.set_variable("JAVA_TOOL_OPTIONS", allowing(keys_url));
    }
}

/// The option without which Apache Kafka and its client read no URL.
pub fn allowing(url: &str) -> String {
    format!("-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls={url}")
}

/// The settings with which a Java client or a tool gets its token from `url`.
pub fn bearing(url: &str) -> Vec<(&'static str, String)> {
    vec![
        ("sasl.mechanism", "OAUTHBEARER".to_owned()),
        ("sasl.jaas.config", format!("{BEARER_MODULE} required;")),
        ("sasl.login.callback.handler.class", BEARER_MODULE.replace("Module", "CallbackHandler")),
        ("sasl.oauthbearer.token.endpoint.url", url.to_owned()),
    ]
}

/// A connection of whomever `token` names.
pub fn try_token(endpoint: &Endpoint, token: &str) -> Result<Client, Error> {
    Client::try_open_as(endpoint, Some(Login::bearing(token.to_owned())))
}

/// Authenticates `client` by PLAIN, and gives the session's lifetime in milliseconds.
pub fn authenticate(client: &mut Client, user: &str, password: &str) -> Result<i64, ErrorCode> {
    client
        .call(&SaslHandshakeRequest { mechanism: "PLAIN".to_owned(), ..Default::default() })
        .error_code
        .into_result()?;
    let answer = client
        .call(&SaslAuthenticateRequest { auth_bytes: format!("\0{user}\0{password}").into(), ..Default::default() });
    answer.error_code.into_result().map(|()| answer.session_lifetime_ms)
}

/// A connection of `user`.
#[track_caller]
pub fn log_in(endpoint: &Endpoint, user: &str) -> Client {
    let mut client = Client::open(endpoint);
    authenticate(&mut client, user, &password(user)).unwrap_or_else(|code| panic!("{user} cannot log in: {code}"));
    client
}

/// A connection of `user`, by SCRAM-SHA-256.
pub fn try_scram(endpoint: &Endpoint, user: &str, password: &str) -> Result<Client, Error> {
    let mechanism = session::Mechanism::Scram(Mechanism::Sha256);
    let login = Login { mechanism, user: user.to_owned(), password: password.to_owned() };
    Client::try_open_as(endpoint, Some(login))
}

/// Gives `user` a password for SCRAM-SHA-256, or takes it away.
#[track_caller]
pub fn set_scram(admin: &mut Client, user: &str, password: Option<&str>) {
    const ITERATIONS: i32 = 4096;
    let name = user.to_owned();
    let mechanism = Mechanism::Sha256 as i8;
    let mut request = AlterUserScramCredentialsRequest::default();
    match password {
        None => request.deletions.push(ScramCredentialDeletion { name, mechanism, ..Default::default() }),
        Some(password) => request.upsertions.push(ScramCredentialUpsertion {
            name,
            mechanism,
            iterations: ITERATIONS,
            salt: "salt".into(),
            salted_password: Mechanism::Sha256.salt_password(password.as_bytes(), b"salt", ITERATIONS).into(),
            ..Default::default()
        }),
    }
    assert_eq!(admin.call(&request).results[0].error_code, ErrorCode::NONE);
}
